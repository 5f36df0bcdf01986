"""What the passes should find: spelled-out functions, cancelled transposes and folded layers."""

import json

import numpy as np
import pytest
from conftest import assert_matches
from networks import Network, reference, save


def hard_swish(net, x):
    return net.Div(
        net.Mul(x, net.Clip(net.Add(x, np.float32(3)), *np.float32([0, 6]))), np.float32(6)
    )


def gelu(net, x):
    gate = net.Add(net.Erf(net.Div(x, np.float32(2**0.5))), np.float32(1))
    return net.Mul(net.Mul(x, gate), np.float32(0.5))


def gelu_tanh(net, x):
    inner = net.Add(x, net.Mul(net.Pow(x, np.float32(3)), np.float32(0.044715)))
    gate = net.Add(net.Tanh(net.Mul(inner, np.float32(0.7978845608))), np.float32(1))
    return net.Mul(net.Mul(x, np.float32(0.5)), gate)


def layer_norm(net, x):
    centred = net.Sub(x, net.ReduceMean(x, np.array([1])))
    variance = net.ReduceMean(net.Pow(centred, np.float32(2)), np.array([1]))
    return net.Div(centred, net.Sqrt(net.Add(variance, np.float32(1e-5))))


def shuffle(net, x):
    groups = net.Transpose(net.Reshape(x, np.array([1, 2, 4, 6, 5])), perm=[0, 2, 1, 3, 4])
    return net.Reshape(groups, np.array([1, 8, 6, 5]))


def near_miss(net, x):
    return net.Mul(x, net.Sigmoid(net.Add(x, np.float32(0.5))))


@pytest.mark.parametrize(
    ("between", "layers"),
    [
        (hard_swish, []),
        (lambda net, x: net.Mul(net.HardSigmoid(x, alpha=1 / 6), x), []),
        (lambda net, x: net.Mul(x, net.Sigmoid(x)), []),
        (gelu, []),
        (gelu_tanh, ["Unary"]),
        (lambda net, x: net.Mul(x, net.Tanh(net.Softplus(x))), ["Unary"]),
        (layer_norm, ["Normalize"]),
        (shuffle, ["Interleave"]),
        (lambda net, x: net.Pad(x, np.array([0, 0, 1, 2, 0, 0, 0, 1])), []),
        (lambda net, x: net.Sub(net.Mul(net.Relu(x), net.random(8, 1, 1)), np.float32(2)), []),
        (near_miss, ["ScaleShift", "Binary"]),
    ],
)
def test_only_these_layers_are_left_between_two_convolutions(dunnock, between, layers):
    net = Network()
    x = net.Conv(net.input([1, 4, 6, 5]), net.random(8, 4, 1, 1), net.random(8))
    model = net.model(net.Conv(between(net, x), net.random(4, 8, 1, 1)))
    converted, inputs = dunnock.convert(save(dunnock, model)), [net.random(1, 4, 6, 5)]
    assert_matches(dunnock.run(converted, inputs), reference(model, inputs))
    steps = json.loads(dunnock.call("inspect", converted, "--json"))["layers"]
    assert [step["operator"] for step in steps] == [
        "Transpose",
        "Conv",
        *layers,
        "Conv",
        "Transpose",
    ]


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    ("channels", "before", "after", "kernel", "is_fused"),
    [(1, 0, 35, 1, True), (28, 0, 8, 1, True), (16, 0, 24, 3, True), (8, 2, 2, 1, False)],
)
def test_a_shortcut_needs_no_zero_channels_after_it(
    dunnock, precision, channels, before, after, kernel, is_fused
):
    net = Network()
    x = net.Conv(net.input([2, 4, 30, 30]), net.random(channels, 4, 1, 1) / 2, net.random(channels))
    weights = net.random(before + channels + after, channels, kernel, kernel) / channels
    shortcut = net.Pad(x, np.array([0, before, 0, 0, 0, after, 0, 0]))
    model = net.model(net.Relu(net.Add(net.Conv(x, weights, pads=[kernel // 2] * 4), shortcut)))
    converted = dunnock.convert(save(dunnock, model), "--precision", precision)
    inputs = [net.random(2, 4, 30, 30)]
    (got,), (want,) = dunnock.run(converted, inputs, "--threads", "2"), reference(model, inputs)
    tolerance = {"f32": 1e-5, "f16": 5e-3}[precision]
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())
    assert ("Pad" not in dunnock.call("inspect", converted)) == is_fused
