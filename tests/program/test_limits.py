"""Input past a limit of docs/limits.md is refused by name, in little memory and time."""

import io
import resource
import struct
import subprocess
import zlib

import numpy as np
import pytest
from conftest import PROGRAM
from detectors import echo
from networks import Network, save
from onnx import helper
from PIL import Image
from tflite_models import Net, options

# Expanding half a million nodes takes the most of both, in a development build.
MEMORY = 1 << 30
SECONDS = 30


def refusal(*arguments, stdin=subprocess.DEVNULL):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    command = [PROGRAM, *map(str, arguments)]
    done = subprocess.run(
        command, stdin=stdin, preexec_fn=cap, capture_output=True, text=True, check=False
    )
    assert done.returncode in (1, 2), done.stderr
    return done.stderr + done.stdout


def many_axes(net):
    return net.Relu(net.input([1] * 9))


def large_tensor(net):
    return net.Expand(net.input([1]), [1 << 20, 1 << 10])


def large_constant(net):
    return net.Add(net.input([1]), net.ReduceSum(net.ConstantOfShape([1 << 20, 1 << 20])))


def functions(net, depth, calls):
    """Functions that each call the next so many times."""
    for level in range(depth):
        operator, domain = (f"F{level + 1}", "own") if level + 1 < depth else ("Identity", "")
        body = [
            helper.make_node(operator, [f"x{n}"], [f"x{n + 1}"], domain=domain)
            for n in range(calls)
        ]
        function = helper.make_function("own", f"F{level}", ["x0"], [f"x{calls}"], body, [])
        net.functions.append(function)
    return net.F0(net.input([1]), domain="own")


def many_nodes(net):
    return functions(net, depth=9, calls=10)


def nested_functions(net):
    return functions(net, depth=40, calls=1)


def long_sequence(net):
    x = net.input([1])
    return net.SequenceAt(net.SequenceInsert(net.SequenceConstruct(*[x] * 4096), x), 0)


def deep_window(net):
    return net.Conv(net.input([1, 1, 257, 1, 1]), net.weights(1, 1, 257, 1, 1))


def long_stride(net):
    return net.MaxPool(net.input([1, 1, 4, 4]), kernel_shape=[1, 1], strides=[1, (1 << 24) + 1])


def many_samples(net):
    return net.RoiAlign(net.input([1, 1, 4, 4]), net.input([1, 4]), [0], sampling_ratio=65)


def long_transform(net):
    return net.DFT(net.input([1, 1 << 21, 1]), axis=1)


def prime_transform(net):
    return net.DFT(net.input([1, 2053, 1]), axis=1)


def many_mel_weights(net):
    return net.Add(net.input([1]), net.MelWeightMatrix(1 << 13, 1 << 13, 16000, 0.0, 8000.0))


def many_operands(net):
    return net.Einsum(*[net.input([2])] * 17, equation=",".join("i" * 17))


def long_sums(net):
    return net.MatMulInteger(net.input([1, 32_897], np.uint8), net.input([32_897, 1], np.uint8))


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (many_axes, "the limit is 8"),
        (large_tensor, "2 GiB"),
        (large_constant, "GiB"),
        (many_nodes, "500000 nodes"),
        (nested_functions, "32 deep"),
        (long_sequence, "4096 tensors"),
        (deep_window, "1..256"),
        (long_stride, "1..16777216"),
        (many_samples, "64 samples"),
        (long_transform, "1..1048576"),
        (prime_transform, "over 2048"),
        (many_mel_weights, "16777216 weights"),
        (many_operands, "16 operands"),
        (long_sums, "32896"),
    ],
)
def test_onnx_graphs(dunnock, build, limit):
    net = Network()
    source = save(dunnock, net.model(build(net)))
    message = refusal("convert", source, "-o", dunnock.path(".dnk"))
    assert limit in message.replace(str(source), "")


def test_a_tflite_subgraph_that_calls_itself(dunnock):
    net, x = Net(), np.zeros(1, np.float32)
    inner = net.subgraph()
    call = options("StableHLOComposite", name="again", decompositionSubgraphIndex=inner.index)
    inner.finish(inner.op("STABLEHLO_COMPOSITE", [inner.input(x)], call))
    source = dunnock.path(".tflite")
    source.write_bytes(net.finish(net.op("STABLEHLO_COMPOSITE", [net.input(x)], call)))
    assert "32 deep" in refusal("convert", source, "-o", dunnock.path(".dnk"))


def test_a_large_tflite_state(dunnock):
    net = Net()
    state = net.tensor(shape=[1 << 12, 1 << 13], isVariable=True)
    source = dunnock.path(".tflite")
    source.write_bytes(net.finish(net.op("ADD", [net.input(np.zeros(1, np.float32)), state])))
    assert "16777216 elements" in refusal("convert", source, "-o", dunnock.path(".dnk"))


def test_a_large_source(dunnock):
    with (source := dunnock.path(".onnx")).open("wb") as file:
        file.truncate((2 << 30) + 1)
    assert "2 GiB" in refusal("convert", source, "-o", dunnock.path(".dnk"))


def test_long_metadata(dunnock):
    flags = [f"--meta=key{index}={'x' * 100_000}" for index in range(11)]
    assert "1 MiB" in refusal("convert", echo(dunnock, [1]), "-o", dunnock.path(".dnk"), *flags)


@pytest.mark.parametrize(
    ("suffix", "piece", "count", "limit"),
    [
        (".txt", "x", (16 << 20) + 1, "16 MiB"),
        (".txt", "x\n", (1 << 20) + 1, "1048576 lines"),
        (".yaml", "- ", 100_000, "32 deep"),
    ],
)
def test_label_files(dunnock, suffix, piece, count, limit):
    (labels := dunnock.path(suffix)).write_text(piece * count)
    target = dunnock.path(".dnk")
    assert limit in refusal("convert", echo(dunnock, [1, 2]), "-o", target, "--labels", labels)


@pytest.mark.parametrize("size", [(16_385, 1), (16_000, 16_000)])
def test_a_picture_that_says_it_is_large(dunnock, size):
    Image.new("RGB", (1, 1)).save(small := io.BytesIO(), "png")
    data = bytearray(small.getvalue())
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (picture := dunnock.path(".png")).write_bytes(data)
    assert "16384 pixels a side or 512 MiB" in refusal("run", echo(dunnock, [1, 3, 4, 4]), picture)


def test_a_jpeg_in_a_stream_that_never_ends(dunnock):
    Image.new("RGB", (8, 8)).save(small := io.BytesIO(), "jpeg")
    with (stream := dunnock.path(".mjpeg")).open("wb") as file:
        file.write(small.getvalue()[:-2])
        file.truncate(257 << 20)
    with stream.open("rb") as file:
        assert "256 MiB" in refusal("run", echo(dunnock, [1, 3, 4, 4]), "-", stdin=file)


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["--frames", "rgb:16385x1"], "16384"),
        (["--threads", 257], "256"),
        (["--beam", 1025], "1024"),
    ],
)
def test_flags(dunnock, flags, limit):
    assert limit in refusal("run", echo(dunnock, [1, 3, 4, 4]), "-", *flags)
