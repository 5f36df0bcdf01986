"""Options of v2 layers that the saved models lack, against the layers' formulas in NumPy."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import pytest
from conftest import Array, Dunnock, Refused
from paddle_files import Legacy

X = np.random.default_rng(1).uniform(-1, 1, (2, 6, 7, 10)).astype(np.float32)
Pair = tuple[int, int]


def check(dunnock: Dunnock, model: Legacy, expected: Array, x: Array = X) -> None:
    (path := dunnock.path(".paddle")).write_bytes(model.merged())
    np.testing.assert_allclose(
        dunnock.run(path, [x])[0], expected.reshape(len(expected), -1), rtol=1e-5, atol=1e-5
    )


def windows(
    kernel: Pair, stride: Pair, pad: Pair, rounding: Callable[[float], int], fill: float = 0
) -> Array:
    """Every window of X, as [N, C, rows, columns, height, width]."""
    sizes = zip(X.shape[2:], kernel, stride, pad, strict=True)
    rows, columns = (max(rounding((size + 2 * p - k) / s), 0) + 1 for size, k, s, p in sizes)
    padded = np.pad(X, [(0, 0), (0, 0), (pad[0], 20), (pad[1], 20)], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, kernel, (2, 3))
    return views[:, :, :: stride[0], :: stride[1]][:, :, :rows, :columns]


@pytest.mark.parametrize(
    ("groups", "caffe", "shared"),
    [(1, False, True), (2, True, False), (3, False, False), (6, True, True)],
)
def test_convolution_of_two_inputs(
    dunnock: Dunnock, groups: int, caffe: bool, shared: bool
) -> None:
    model, taps = (
        Legacy(X[0].size),
        windows((2, 5), (2, 3), (2, 1), math.floor if caffe else math.ceil)[..., ::2],
    )
    weights = sum(model.parameter(name, groups, 12 // groups, 6 // groups, 2, 3) for name in "ab")
    sums = np.einsum(
        "ngcyxij,gocij->ngoyx", taps.reshape(2, groups, -1, *taps.shape[2:]), weights
    ).reshape(2, 12, -1)
    bias = model.parameter("bias", 12, 1 if shared else sums.shape[2])
    conv = {1: 3, 2: 6, 3: 3, 4: 1, 5: groups, 8: 10, 9: caffe, 10: 2, 11: 2, 12: 2, 14: 7, 15: 2}
    model.add(
        "cudnn_conv", {4: "relu", 6: "bias", 7: 12, 8: shared}, {2: "a", 3: conv}, {2: "b", 3: conv}
    )
    check(dunnock, model, np.maximum(sums + bias, 0))


@pytest.mark.parametrize(
    ("kind", "rounding"), list(itertools.product(["max", "avg", "whole"], [math.ceil, math.floor]))
)
def test_pooling(dunnock: Dunnock, kind: str, rounding: Callable[[float], int]) -> None:
    taps = windows((4, 3), (2, 2), (1, 1), rounding, np.nan)
    reduced = {"max": np.nanmax, "avg": np.nanmean, "whole": np.nansum}[kind](taps, (4, 5))
    name = "max-projection" if kind == "max" else "avg-projection"
    pool = {
        1: name,
        2: 6,
        3: 3,
        5: 2,
        6: taps.shape[3],
        7: 10,
        8: 1,
        9: 4,
        11: taps.shape[2],
        12: 7,
        19: kind != "whole",
    }
    check(
        dunnock,
        Legacy(X[0].size).add("pool", {}, {4: pool}),
        reduced / (12 if kind == "whole" else 1),
    )


@pytest.mark.parametrize(
    ("block", "stride", "pad"),
    [((3, 4), (2, 3), (1, 2)), ((9, 3), (1, 3), (0, 0)), ((2, 1), (4, 2), (0, 1))],
)
def test_block_expand(dunnock: Dunnock, block: Pair, stride: Pair, pad: Pair) -> None:
    settings = dict(enumerate([6, *stride[::-1], *pad[::-1], *block[::-1]], 1))
    model = Legacy(X[0].size).add("blockexpand", {}, {7: settings})
    model.layers[0] |= {50: 7, 51: 10}
    steps = windows(block, stride, pad, math.ceil).transpose(0, 2, 3, 1, 4, 5)
    check(dunnock, model, steps.reshape(-1, 6 * block[0] * block[1]))


@pytest.mark.parametrize("stored", [True, False])
def test_batch_norm(dunnock: Dunnock, stored: bool) -> None:
    model, names = Legacy(X[0].size), ["scale", "mean", "variance", "shift"]
    scale, mean, variance, shift = (model.parameter(name, 6, 1, 1) for name in names)
    assert variance.min() < 0
    if not stored:
        mean, variance = X.mean((0, 2, 3), keepdims=True), X.var((0, 2, 3), keepdims=True)
    inputs = [{2: name, 8: {2: 6, 8: 10, 9: 7}} for name in names[:3]]
    model.add("batch_norm", {6: "shift", 46: stored, 60: 0.1}, *inputs)
    check(dunnock, model, scale * (X - mean) / np.sqrt(np.maximum(variance, 0) + 0.1) + shift)


@pytest.mark.parametrize(
    ("name", "function"),
    [("brelu", lambda x: x.clip(0, 24)), ("softrelu", lambda x: np.log1p(np.exp(x.clip(-40, 40))))],
)
def test_activations_that_saturate(
    dunnock: Dunnock, name: str, function: Callable[[Array], Array]
) -> None:
    x = np.linspace(-90, 90, 34, dtype=np.float32).reshape(2, 17)
    check(dunnock, Legacy(17).add("addto", {4: name}, {}), function(x), x)


@pytest.mark.parametrize(
    ("kind", "settings", "source", "message"),
    [
        ("exconvt", {}, {}, r"not supported: exconvt \('layer1'\)"),
        ("mixed", {}, {6: {1: "table"}}, r"layer 'layer1' \(mixed\): projection 'table'"),
        ("addto", {4: "sequence_softmax"}, {}, "layer 'layer1'.*'sequence_softmax'"),
        ("fc", {3: 4}, {2: "w"}, "no parameter 'w'"),
    ],
)
def test_refusals(dunnock: Dunnock, kind: str, settings: dict, source: dict, message: str) -> None:
    (path := dunnock.path(".paddle")).write_bytes(Legacy(4).add(kind, settings, source).merged())
    with pytest.raises(Refused, match=message):
        dunnock.convert(path)
