"""Writes modern/op_zoo_*: one program that joins the results of many operations and options.

Run it with Paddle 2.6 installed for the protobuf form, and with Paddle 3 for the JSON form.
"""

from pathlib import Path
from typing import Any

import numpy as np
from paddle.nn import functional as F

import paddle
from paddle import nn


def images(net: Any, x: Any) -> list[Any]:
    results = [layer(x) for layer in net.layers]
    for ceil in (False, True):
        results.append(F.max_pool2d(x, [3, 2], [2, 3], [1, 0], ceil_mode=ceil))
        for exclusive in (False, True):
            results.append(F.avg_pool2d(x, 3, [2, 3], 1, ceil_mode=ceil, exclusive=exclusive))
    results += [F.max_pool2d(x, 3, 2, "SAME"), F.avg_pool2d(x, 2, 3, "VALID")]
    results += [F.adaptive_avg_pool2d(x, size) for size in (1, [3, 4], [5, 1])]
    results += [F.adaptive_max_pool2d(x, [2, 3]), F.interpolate(x, scale_factor=[2, 1.5])]
    results += [F.interpolate(x, [5, 9]), F.interpolate(x, paddle.shape(x)[2:] - 3)]
    for corners, mode in [(True, 0), (False, 0), (False, 1)]:
        style = {"mode": "bilinear", "align_corners": corners, "align_mode": mode}
        results += [F.interpolate(x, [4, 7], **style), F.interpolate(x, None, 0.75, **style)]
    corner = x[:, :2, 1:5, -4:]
    return results + [F.pad(corner, [1, 2, 0, 3], mode, 0.5) for mode in ("constant", "reflect")]


def rows(net: Any, x: Any, y: Any) -> list[Any]:
    functions = [F.relu, F.relu6, F.sigmoid, F.swish, F.silu, F.hardswish, F.hardsigmoid, F.gelu]
    functions += [paddle.tanh, paddle.abs, paddle.exp, lambda x: F.leaky_relu(x, 0.3)]
    results = [function(3 * x[:, 0, :2]) for function in functions]
    results += [x - y, x / (y**2 + 1).sqrt().mean(1, True), paddle.maximum(x, y)]
    results += [paddle.minimum(x, y).clip(-0.5, 0.2), paddle.scale(x, 2.0, 0.5, False)]
    results += [F.dropout(x, 0.25, training=False, mode="downscale_in_infer"), F.softmax(x, 1)]
    results += [paddle.matmul(x, y, False, True), paddle.matmul(x, y, True, False), net.norm(x)]
    results += [*paddle.split(x, [1, -1], 2), *paddle.split(x, 2, 3), *paddle.topk(x, 2)]
    results += [paddle.stack([x, y], 2), paddle.concat([x, y], -1), x.unsqueeze([0, 2]).squeeze(0)]
    results += [x.reshape([0, -1, 2]), x.flatten(1, 2), x.argmax(2).cast("float32"), x.max(-1)]
    results += [x.sum([1, 3], keepdim=True), x[:, :1].expand([-1, 2, -1, -1])]
    for layer in net.recurrent:
        steps, states = layer(x[:, 0])
        results += [steps, *(states if isinstance(states, tuple) else [states])]
    return results


class Zoo(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LayerList(
            [
                nn.Conv2D(6, 3, [3, 2], [2, 1], [1, 0, 2, 1], groups=3),
                nn.Conv2D(6, 12, 3, 3, 2, dilation=2, groups=6),
                nn.Conv2D(6, 2, 4, 2, "SAME"),
                nn.Conv2D(6, 2, 3, 2, "SAME", dilation=2),
                nn.Conv2D(6, 2, 3, 2, "VALID"),
                nn.Conv2DTranspose(6, 2, 3, 2, 1, output_padding=1, groups=2),
                nn.Conv2DTranspose(6, 1, [2, 3], [1, 2], [1, 0, 0, 1], dilation=2),
                nn.Conv2DTranspose(6, 6, 2, 1, groups=6),
                nn.BatchNorm2D(6, epsilon=1e-3),
                nn.GroupNorm(2, 6),
                nn.InstanceNorm2D(6),
                nn.PReLU(6),
            ]
        )
        self.norm = nn.LayerNorm([3, 4])
        both = {"num_layers": 2, "direction": "bidirect"}
        self.recurrent = nn.LayerList(
            [nn.LSTM(4, 3, **both), nn.GRU(4, 3, **both), nn.SimpleRNN(4, 3)]
        )

    def forward(self, x: Any) -> Any:
        parts = [x[:, first : first + 2, :3, :4].reshape([-1, 2, 3, 4]) for first in (0, 2)]
        results = images(self, x) + rows(self, *parts)
        return paddle.concat([result.cast("float32").flatten() for result in results])


def main() -> None:
    form = "pdmodel" if paddle.__version__.startswith("2.") else "json"
    folder = Path(__file__).parent / "modern" / f"op_zoo_{form}"
    random, net = np.random.default_rng(0), Zoo()
    for name, parameter in net.named_parameters():
        values = random.uniform(-0.5, 0.5, parameter.shape) + ("variance" in name)
        parameter.set_value(values.astype(np.float32))
    net.eval()
    spec = [paddle.static.InputSpec([None, 6, None, None], "float32", "x")]
    paddle.jit.save(paddle.jit.to_static(net, spec, full_graph=True), str(folder / "inference"))
    (folder / "inference.pdiparams.info").unlink(missing_ok=True)
    saved = paddle.jit.load(str(folder / "inference"))
    for index, shape in enumerate([(1, 6, 7, 10), (2, 6, 9, 6)]):
        x = random.uniform(-1, 1, shape).astype(np.float32)
        np.save(folder / f"input{index}.npy", x)
        np.save(folder / f"expected{index}.npy", saved(paddle.to_tensor(x)).numpy())


if __name__ == "__main__":
    main()
