"""Networks exported from PyTorch: the ImageNet classifiers and a CRNN."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from zoo.model import Array, Builder, Case, Model, UnavailableError
from zoo.samples import (
    IMAGENET_STEPS,
    calibration_crops,
    imagenet,
    photo,
    text_lines,
)


def top_label(out: Path) -> Callable[[Case], str]:
    """Write labels.txt; return a function that names the best ImageNet class."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    labels = [info.index_to_description(index) for index in range(1000)]
    (out / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
    return lambda outputs: f"{outputs[0].argmax()}: {labels[outputs[0].argmax()]}"


def seed_weights(net: Any, batch: Array) -> None:
    """Give `net` seeded random weights, scaled so that its output follows its input.

    Batch-norm statistics are measured on `batch`. Layers with a bias are rescaled
    to unit variance on it, which does the same for networks without batch norm.
    """
    import torch
    from torch import nn

    def standardise(layer: Any, _: Any, output: Any) -> Any:
        channels = output.movedim(1 if isinstance(layer, nn.Conv2d) else -1, 0)
        values = channels.flatten(1)
        mean = values.mean(1)
        spread = (values - mean[:, None]).std()
        layer.weight /= spread
        layer.bias.copy_((layer.bias - mean) / spread)
        shape = (-1, 1, 1) if isinstance(layer, nn.Conv2d) else (-1,)
        return (output - mean.view(shape)) / spread

    torch.manual_seed(0)
    net.eval()
    hooks = []
    with torch.no_grad():
        for layer in net.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # A positive shift keeps the network from amplifying rounding noise.
                layer.weight.uniform_(0.5, 1.0)
                layer.bias.uniform_(0.0, 1.0)
                layer.reset_running_stats()
                layer.momentum = None
                layer.train()
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
                if layer.bias is not None:
                    hooks.append(layer.register_forward_hook(standardise))
            elif isinstance(layer, nn.LSTM):
                layer.reset_parameters()
        net(torch.from_numpy(batch))
    for hook in hooks:
        hook.remove()
    net.eval()


def export(net: Any, example: Array, out: Path, **options: Any) -> Path:
    """Export `net` with torch.onnx.export into a single file, unless told otherwise."""
    import torch

    path = out / "model.onnx"
    options = {"external_data": False, "verbose": False, **options}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net.eval(),
            (torch.from_numpy(example),),
            path,
            input_names=["input"],
            output_names=["output"],
            **options,
        )
    return path


def classifier(
    out: Path, library: str, name: str, *, pretrained: bool = False, **options: Any
) -> Model:
    """Export an ImageNet classifier from timm or torchvision."""
    if library == "timm":
        import timm

        licence = "Apache-2.0"
        try:
            net = timm.create_model(name, pretrained=pretrained)
        except OSError as error:
            raise UnavailableError(f"no weights for timm/{name}: {error}") from error
    else:
        import torchvision

        licence = "BSD-3-Clause"
        net = torchvision.models.get_model(name, weights=None)
    if not pretrained:
        seed_weights(net, np.concatenate([imagenet(c) for c in calibration_crops()]))
    cat, coffee = imagenet(photo("chelsea.png")), imagenet(photo("coffee.png"))
    return Model(
        export(net, cat, out, **options),
        f"{library} {name}" + ("" if pretrained else ", seeded random weights"),
        licence,
        pretrained,
        IMAGENET_STEPS,
        [cat],
        [coffee],
        describe=top_label(out) if pretrained else None,
        extra={"export_options": options},
    )


def resnet18(out: Path, **options: Any) -> Model:
    """Export the pretrained ResNet-18."""
    return classifier(out, "timm", "resnet18.a1_in1k", pretrained=True, **options)


def quantised(out: Path, builder: Builder) -> Model:
    """Quantise a classifier to int8 QDQ with ONNX Runtime's static quantiser."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.feeds = ({"input": imagenet(crop)} for crop in calibration_crops())

        def get_next(self) -> dict[str, Array] | None:
            return next(self.feeds, None)

    model = builder(out)
    original = model.path.rename(out / "float.onnx")
    quantization.quantize_static(
        original,
        model.path,
        Reader(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    original.unlink()
    model.source += "; onnxruntime quantize_static (QDQ, int8, per channel)"
    return model


def crnn(out: Path) -> Model:
    """Export the classic CRNN (Shi et al., 2015): VGG, two BiLSTMs, CTC scores."""
    from torch import nn

    class Crnn(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            layers: list[nn.Module] = []
            widths = (1, 64, 128, 256, 256, 512, 512, 512)
            for i in range(7):
                kernel, padding = (2, 0) if i == 6 else (3, 1)
                layers.append(nn.Conv2d(widths[i], widths[i + 1], kernel, 1, padding))
                if i in (2, 4, 6):
                    layers.append(nn.BatchNorm2d(widths[i + 1]))
                layers.append(nn.ReLU())
                if i in (0, 1):
                    layers.append(nn.MaxPool2d(2))
                elif i in (3, 5):
                    layers.append(nn.MaxPool2d(2, (2, 1), (0, 1)))
            self.features = nn.Sequential(*layers)
            self.first = nn.LSTM(512, 256, bidirectional=True)
            self.between = nn.Linear(512, 256)
            self.second = nn.LSTM(256, 256, bidirectional=True)
            self.scores = nn.Linear(512, 37)

        def forward(self, image: Any) -> Any:
            steps = self.features(image).squeeze(2).permute(2, 0, 1)
            steps = self.between(self.first(steps)[0])
            return self.scores(self.second(steps)[0]).log_softmax(2)

    short, long = (np.ascontiguousarray(line[:, :1]) for line in text_lines(32))
    net = Crnn()
    seed_weights(net, np.concatenate([short, long], axis=3))
    axes = {"input": {3: "width"}, "output": {0: "steps"}}
    return Model(
        export(net, short, out, dynamo=False, opset_version=13, dynamic_axes=axes),
        "CRNN as defined in models/zoo/exported.py, seeded random weights",
        "as this project",
        False,
        "grey, height 32, any width, -1..1, NCHW; lines of page.png",
        [short],
        [long],
    )
