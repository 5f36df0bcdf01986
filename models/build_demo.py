#!/usr/bin/env python3
"""Build the demo: a pretrained ResNet-18 with 8-bit weights, and a photo to try it on.

    build_demo.py DIR      writes DIR/resnet18.onnx and DIR/cat.png

Only the weights are 8-bit, to keep the repository small: each sits behind a DequantizeLinear
that the converter folds, so the network runs in float. Labels and pre-processing go into the
model's metadata, where the converter looks for them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from zoo.exported import resnet18
from zoo.samples import IMAGENET_MEAN, IMAGENET_STD
from zoo.wheels import SKIMAGE, packaged


def quantise_weights(graph: onnx.GraphProto) -> None:
    """Store each Conv and Gemm weight as int8, with one scale for each output channel."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    dequantisers = []
    for name in (node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm")):
        weights = numpy_helper.to_array(constants[name])
        peaks = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
        scales = np.where(peaks > 1e-30, peaks / 127, 1).astype(np.float32)
        stored = {
            f"{name}.int8": np.round(weights / scales).astype(np.int8),
            f"{name}.scale": scales.ravel(),
            f"{name}.zero_point": np.zeros(len(scales), dtype=np.int8),
        }
        graph.initializer.remove(constants[name])
        graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in stored.items())
        dequantisers.append(
            helper.make_node("DequantizeLinear", list(stored), [name], f"{name}.dequantize", axis=0)
        )
    for node in reversed(dequantisers):
        graph.node.insert(0, node)


def name_layers(graph: onnx.GraphProto) -> None:
    """Name each weighted layer as PyTorch does, `layer1.0.conv1` for `node_Conv_291`."""
    for node in graph.node:
        weighted = node.op_type in ("Conv", "Gemm")
        node.name = node.input[1].removesuffix(".weight") if weighted else node.output[0]


def strip_exporter_notes(graph: onnx.GraphProto) -> None:
    """Drop the stack traces, with their absolute paths, that the exporter leaves everywhere."""
    del graph.value_info[:]
    for parts in ([graph], graph.node, graph.initializer, graph.input, graph.output):
        for part in parts:
            part.ClearField("metadata_props")
            part.ClearField("doc_string")


def main() -> None:
    """Export, shrink and describe the model."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dir", metavar="DIR", type=Path)
    out = parser.parse_args().dir
    with tempfile.TemporaryDirectory() as folder:
        exported = resnet18(Path(folder)).path
        model = onnx.load(exported)
        labels = exported.with_name("labels.txt").read_text(encoding="utf-8").splitlines()
    strip_exporter_notes(model.graph)
    name_layers(model.graph)
    quantise_weights(model.graph)
    model.doc_string = "timm/resnet18.a1_in1k by Ross Wightman (Apache-2.0), weights cut to 8 bits"
    properties = {
        # ImageNet lists synonyms after the first name.
        "labels": "\n".join(label.partition(",")[0] for label in labels),
        "image.mean": ",".join(map(str, IMAGENET_MEAN)),
        "image.std": ",".join(map(str, IMAGENET_STD)),
        "image.crop": "0.875",
        "image.order": "rgb",
    }
    helper.set_model_props(model, properties)
    onnx.checker.check_model(model, full_check=True)
    out.mkdir(parents=True, exist_ok=True)
    onnx.save(model, out / "resnet18.onnx")
    (out / "cat.png").write_bytes(packaged(SKIMAGE, "skimage/data/chelsea.png"))


if __name__ == "__main__":
    main()
