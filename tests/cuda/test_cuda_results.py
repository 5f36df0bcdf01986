"""The CUDA backend gives the CPU backend's results."""

import subprocess

import numpy as np
import pytest
from conftest import ROOT, assert_matches
from networks import Network, save
from rig import BUILD, KERNELS, REAL, Gpu, device_count
from small_models import build
from test_random_networks import RandomNetwork


@pytest.fixture
def gpu(tmp_path):
    return Gpu(tmp_path)


def convert(gpu, model, *shapes):
    return gpu.convert(save(gpu, model), *(word for shape in shapes for word in ("--shape", shape)))


def compare(gpu, dunnock, model, inputs, device=0):
    outputs = gpu.run(model, inputs, "--backend", f"cuda:{device % device_count()}")
    assert_matches(outputs, dunnock.run(model, inputs, "--backend", "portable"))


def on_cpu(gpu, model):
    return [kernel for kernel in gpu.kernels(model) if not kernel.startswith("cuda_")]


@pytest.mark.parametrize("seed", range(40))
def test_random_networks(gpu, dunnock, seed):
    network = RandomNetwork(seed)
    size = network.pick([(1, 1), (1, 9), (7, 5), (14, 14), (23, 30), (56, 41)])
    image = network.image(network.pick([1, 1, 2]), *size)
    model = convert(gpu, network.model, "x".join(map(str, image.shape)))
    compare(gpu, dunnock, model, [image], device=seed)


@pytest.mark.parametrize("seed", range(100, 106))
def test_sessions_share_weights_resize_and_replay(gpu, seed):
    network = RandomNetwork(seed)
    model = convert(gpu, network.model, f"1..2x{network.input_channels}x3..14x2..11")
    gpu.start(BUILD / "cuda_sessions", model, device_count())


def recurrent_weights(net, gates, directions, inputs, hidden):
    shapes = [(gates * hidden, inputs), (gates * hidden, hidden), (2 * gates * hidden,)]
    return [net.random(directions, *shape) / 4 for shape in shapes]


def test_crnn_runs_wholly_on_the_gpu_at_any_width(gpu, dunnock):
    net = Network()
    x = net.input([1, 1, 16, "width"])
    for inputs, outputs in [(1, 16), (16, 32)]:
        x = net.Relu(net.Conv(x, net.weights(outputs, inputs, 3, 3), pads=[1] * 4))
        x = net.MaxPool(x, kernel_shape=[4, 2], strides=[4, 2])
    x = net.Transpose(net.Squeeze(x, [2]), perm=[2, 0, 1])
    for inputs in [32, 48]:
        weights = recurrent_weights(net, 4, 2, inputs, 24)
        x = net.LSTM(x, *weights, hidden_size=24, direction="bidirectional")
        x = net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, 48])
    scores = net.LogSoftmax(net.MatMul(x, net.random(48, 37)), axis=2)
    model = convert(gpu, net.model(scores), "1x1x16x4..120")
    assert on_cpu(gpu, model) == []
    for device, width in enumerate([4, 57, 120]):
        compare(gpu, dunnock, model, [net.random(1, 1, 16, width)], device)


def test_extremes_keep_nan_from_any_operand(gpu):
    net = Network()
    a, b = net.input([1, 3, 2, 4]), net.input([1, 3, 2, 4])
    results = [net.Max(a, b), net.Min(a, b), net.ReduceMax(a, [3]), net.ReduceMin(a, [3])]
    model = convert(gpu, net.model(*results, net.MaxPool(a, kernel_shape=[2, 2], strides=[2, 2])))
    assert on_cpu(gpu, model) == []
    x, y = net.random(2, 1, 3, 2, 4)
    x.flat[::7], y.flat[::5] = np.nan, np.nan
    expected = [np.maximum(x, y), np.minimum(x, y), x.max(3)[..., None], x.min(3)[..., None]]
    expected.append(x.reshape(1, 3, 1, 2, 2, 2).max((3, 5)))
    assert_matches(gpu.run(model, [x, y], "--backend", "cuda"), expected)


def convolutions(net, x):
    for kernel, outputs, group in [
        (1, 70, 1),
        (1, 20, 1),
        (1, 5, 1),
        (3, 70, 1),
        (3, 20, 1),
        (2, 5, 1),
    ]:
        yield net.Conv(x, net.weights(outputs, 16 // group, kernel, kernel), net.random(outputs))
    for kernel, outputs, group in [(3, 16, 16), (5, 16, 16), (2, 32, 16), (3, 18, 2), (1, 40, 2)]:
        yield net.Conv(
            x, net.weights(outputs, 16 // group, kernel, kernel), group=group, pads=[1] * 4
        )
    for outputs, group in [(9, 1), (3, 2), (1, 16)]:
        yield net.ConvTranspose(
            x, net.weights(16, outputs, 3, 3), group=group, strides=[2, 3], dilations=[2, 1]
        )
    yield net.Gemm(net.Flatten(x), net.weights(13, 16 * 9 * 11), net.random(13), transB=1)
    yield net.MatMul(x, net.Transpose(net.ReduceMax(x, [0]), perm=[0, 1, 3, 2]))
    yield net.MatMul(net.Transpose(x, perm=[0, 1, 3, 2]), x)


def functions(net, x):
    anywhere = "Abs Neg Sign Floor Ceil Round Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh Elu Selu"
    anywhere += (
        " ThresholdedRelu Sigmoid HardSigmoid HardSwish Softplus Softsign Mish LeakyRelu Gelu"
    )
    yield from (getattr(net, name)(x) for name in anywhere.split())
    unit = net.Div(net.Add(net.Sigmoid(x), 0.1), 1.2)
    for name in ["Sqrt", "Reciprocal", "Log", "Tan", "Asin", "Acos", "Atanh"]:
        yield getattr(net, name)(unit)
    yield net.Acosh(net.Add(unit, 1.0))
    yield net.Gelu(x, approximate="tanh")
    for name in ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max"]:
        yield getattr(net, name)(unit, net.random(16, 1, 11))
    yield net.Mod(x, 0.75 + 0 * net.random(11), fmod=1)
    yield net.PRelu(x, net.random(11))
    planes = net.MaxPool(x, kernel_shape=[2, 2])
    yield net.BatchNormalization(planes, *(net.random(16) ** 2 + 0.5 for _ in range(4)))


def statistics(net, x):
    for name in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"]:
        yield from (getattr(net, name)(x, axes) for axes in [[3], [1, 2], [0, 1, 2, 3]])
    yield net.ReduceProd(x, [0])
    yield from (net.Softmax(net.Mul(x, 40.0), axis=axis) for axis in range(4))
    yield net.Softmax(net.Reshape(x, [3, -1]))
    yield net.LayerNormalization(x, net.random(9, 11), net.random(9, 11), axis=2)
    window = {"kernel_shape": [3, 4], "strides": [3, 2], "pads": [1, 2, 1, 1], "ceil_mode": 1}
    yield from (net.AveragePool(x, count_include_pad=counts, **window) for counts in [0, 1])
    yield net.MaxPool(x, dilations=[2, 1], **window)


def movements(net, x):
    yield net.Slice(x, [10, 1], [0, 8], [3, 2], [-3, 2])
    yield net.Concat(x, net.Neg(x), net.random(2, 16, 1, 11), axis=2)
    yield net.Expand(net.ReduceMax(x, [2]), [3, 2, 16, 4, 11])
    yield net.Pad(x, [0, 1, -2, 3, 1, 0, 2, -4], 1.5)
    coordinates = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    for rule in coordinates.split():
        for scales in [[1.0, 1.0, 1.5, 0.6], [1.0, 1.0, 0.125, 3.0]]:
            yield net.Resize(x, "", scales, mode="linear", coordinate_transformation_mode=rule)
            for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
                yield net.Resize(
                    x, "", scales, coordinate_transformation_mode=rule, nearest_mode=rounding
                )


def cells(net, x):
    x, lengths = net.Reshape(x, [9, 32, 11]), net.rng.integers(1, 10, 32, np.int32)
    for name, gates, options in [
        ("RNN", 1, {}),
        ("GRU", 3, {"clip": 0.8}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 1.5}),
    ]:
        more = [net.random(2, 32, 7), net.random(2, 21)] if name == "LSTM" else []
        operands = [*recurrent_weights(net, gates, 2, 11, 7), lengths, net.random(2, 32, 7), *more]
        outputs = 3 if name == "LSTM" else 2
        yield from getattr(net, name)(
            x, *operands, hidden_size=7, direction="bidirectional", outputs=outputs, **options
        )


def test_every_kernel(gpu, dunnock):
    used = set()
    for family in [convolutions, functions, statistics, movements, cells]:
        net = Network(opset=20)
        outputs = list(family(net, net.input([2, 16, 9, 11])))
        model = convert(gpu, net.model(*outputs))
        assert on_cpu(gpu, model) == [], family.__name__
        for device in range(device_count()):
            compare(gpu, dunnock, model, [net.random(2, 16, 9, 11)], device)
            used |= set(gpu.counters)
    # Which tiles a real GPU gets depends on its size.
    assert REAL or used >= set(KERNELS)


def test_winograd_weights_and_chains(gpu, dunnock):
    net = Network()
    x = net.input([1, 16, 64, 64])
    x = net.Conv(
        net.Relu(net.Conv(x, net.weights(96, 16, 1, 1))), net.weights(96, 1, 3, 3), group=96
    )
    x = net.Conv(net.Relu(x), net.weights(32, 96, 1, 1))
    for stride in [2, 3]:
        x = net.MaxPool(x, kernel_shape=[2, 2], strides=[stride] * 2)
        x = net.Conv(x, net.weights(32, 32, 3, 3), net.random(32), pads=[1] * 4)
    model = convert(gpu, net.model(x))
    profile = dunnock.call("bench", model, "--runs", 1, "--profile")
    assert "winograd" in profile and " + " in profile
    compare(gpu, dunnock, model, [net.random(1, 16, 64, 64)])


def test_layers_on_the_cpu_share_strided_blobs_with_the_gpu(gpu, dunnock):
    net = Network()
    x = net.Conv(net.input([1, 3, 8, 8]), net.weights(12, 3, 1, 1))
    left, right = net.Split(x, [5, 7], axis=1, outputs=2)
    left = net.Resize(left, "", [1.0, 1.0, 2.0, 2.0], mode="cubic")
    right = net.Resize(right, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    x = net.Conv(net.Concat(right, left, axis=1), net.weights(4, 12, 3, 3))
    model = convert(
        gpu,
        net.model(
            x,
            net.Resize(net.Concat(x, net.Relu(x), axis=1), "", [1.0, 1.0, 0.5, 0.5], mode="cubic"),
        ),
    )
    assert on_cpu(gpu, model) == ["Resize", "Resize"]
    gpu.start(BUILD / "cuda_sessions", model, device_count())


def test_sessions_follow_branches_and_sizes_that_depend_on_the_data(gpu):
    net = Network()
    x = net.Conv(net.input([1, 3, 6, 6]), net.weights(4, 3, 3, 3))
    then, otherwise = net.branch("then"), net.branch("else")
    branches = {
        "then_branch": then.graph(then.Exp(then.Conv(x, then.weights(4, 4, 1, 1)))),
        "else_branch": otherwise.graph(otherwise.Softmax(otherwise.Sin(x))),
    }
    x = net.Cos(net.If(net.Greater(net.ReduceSum(x, keepdims=0), 0.0), **branches))
    found = net.Cast(net.NonZero(net.Greater(x, 0.5)), to=1)
    model = convert(gpu, net.model(net.Sqrt(found), net.Add(x, net.ReduceSum(found))))
    gpu.start(BUILD / "cuda_sessions", model, device_count())


def test_loops_and_newer_operators_run_on_the_cpu_between_gpu_layers(gpu):
    graph = """g (float[1, 8, 6, 6] x) => (float[1, 8, 2, 2] y) {
        a = Conv (x, first)
        turns = Constant <value_int = 200> ()
        b = Loop (turns, "", a) <body = turn (int64 i, bool go, float[1, 8, 6, 6] v)
            => (bool again, float[1, 8, 6, 6] next) {
            s = Sin (v)
            next = Add (s, a)
            total = ReduceSum <keepdims = 0> (next)
            far = Constant <value_float = 1e9> ()
            again = Less (total, far)
        }>
        c = Conv (b, second)
        boxes = Constant <value = float[1, 4] {0.5, 1, 4, 5}> ()
        images = Constant <value_ints = [0]> ()
        d = RoiAlign <output_height = 2, output_width = 2> (c, boxes, images)
        y = Exp (d)
    }"""
    model = convert(gpu, build(graph, {"first": (8, 8, 1, 1), "second": (8, 8, 1, 1)}))
    kernels = gpu.kernels(model)
    assert sum(kernel.startswith("cuda_pointwise") for kernel in kernels) == 2
    assert {"Repeat", "RoiAlign"} <= {word for kernel in kernels for word in kernel.split()}
    gpu.start(BUILD / "cuda_sessions", model, device_count())


@pytest.mark.parametrize("precision", ["f16", "int8-weights", "int4-weights"])
def test_small_weights_give_the_results_of_the_cpu(gpu, dunnock, precision):
    net = Network()
    x = net.Sin(net.Conv(net.Cos(net.input([1, 64, 5, 5])), net.weights(64, 64, 3, 3)))
    network = net.model(net.Exp(net.MatMul(net.Flatten(x), net.random(576, 64) / 24)))
    model = gpu.convert(save(gpu, network), "--precision", precision)
    assert "cuda_unary" in gpu.kernels(model)
    inputs = [net.random(1, 64, 5, 5)]
    assert_matches(gpu.run(model, inputs, "--backend", "cuda"), dunnock.run(model, inputs))


def test_threads_of_the_c_example_share_a_gpu(gpu, dunnock):
    network = RandomNetwork(3)
    shape = (1, network.input_channels, 9, 9)
    model = convert(gpu, network.model, "x".join(map(str, shape)))
    program = gpu.path()
    flags = [
        "-Wall",
        "-Wextra",
        "-Werror",
        "-I",
        ROOT / "src/capi/include",
        "-L",
        BUILD,
        "-pthread",
    ]
    subprocess.run(
        ["cc", ROOT / "examples/shared_gpu.c", *flags, "-ldunnock", "-o", program], check=True
    )
    scores = [
        float(line.split()[-1])
        for line in gpu.start(program, model, device_count() - 1).splitlines()
    ]
    runs = [dunnock.run(model, [np.full(shape, thread / 4, np.float32)]) for thread in range(4)]
    np.testing.assert_allclose(
        scores, [outputs[0].flat[0] for outputs in runs], rtol=1e-3, atol=1e-5
    )
    assert REAL or gpu.counters["graphs_launched"] >= 16
