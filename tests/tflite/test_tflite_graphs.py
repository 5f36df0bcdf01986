"""Whole TFLite graphs: states, subgraphs, custom operators, stored forms of weights, and errors."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from conftest import Array, Dunnock, Refused, assert_matches
from flatbuffers import flexbuffers
from tflite_models import FIXTURES, Grid, Net, litert, options

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def seed() -> None:
    np.random.seed(0)


def x(*shape: int) -> Array:
    return np.random.uniform(-1, 1, shape).astype(np.float32)


def saved(dunnock: Dunnock, model: bytes) -> Path:
    (path := dunnock.path(".tflite")).write_bytes(model)
    return path


def stacked(calls: Sequence[Sequence[Array]]) -> list[Array]:
    return [np.stack(arrays) for arrays in zip(*calls, strict=True)]


def check(dunnock: Dunnock, model: bytes, *calls: Sequence[Array], **kernels: str) -> None:
    """Consecutive calls give what they give in LiteRT."""
    outputs = dunnock.run(saved(dunnock, model), stacked(calls), "--stream")
    assert_matches(outputs, stacked(litert(model, *calls, **kernels)))


@pytest.mark.parametrize("name", FIXTURES)
def test_fixtures_are_what_their_script_writes(name: str) -> None:
    assert (HERE / name).read_bytes() == FIXTURES[name]()


def test_streaming_int8_is_the_same_on_every_core(dunnock: Dunnock) -> None:
    path = HERE / "streaming_int8.tflite"
    frames = np.random.randint(-128, 128, (12, 1, 1, 1, 8)).astype(np.int8)
    [expected] = stacked(
        litert(path.read_bytes(), *([frame] for frame in frames), kernels="BUILTIN_REF")
    )
    [scores] = dunnock.run(path, [frames], "--stream")
    assert np.ptp(expected) > 100 and np.abs(scores.astype(int) - expected).max() <= 3
    assert "f32" not in dunnock.call("inspect", path)
    for cpu in ["cortex-a7", "cortex-a53", "cortex-a76"]:
        assert_matches(dunnock.on(cpu).run(path, [frames], "--stream"), [scores])


def test_one_file_serves_every_open_size(dunnock: Dunnock) -> None:
    path = HERE / "image_f16.tflite"
    converted = dunnock.convert(path, "--shape", "1..4x8x8x3")
    for inputs in [x(1, 8, 8, 3)], [x(3, 8, 8, 3)]:
        assert_matches(dunnock.run(converted, inputs), litert(path.read_bytes(), inputs)[0])


def lstm_weights(net: Net, coupled: bool, peepholes: bool) -> list[int]:
    def gates(count: int, *shape: int) -> list[int]:
        return [-1 if coupled and not gate else net.constant(x(*shape)) for gate in range(count)]

    return [
        *gates(4, 4, 3),
        *gates(4, 4, 4),
        *(gates(3, 4) if peepholes else [-1] * 3),
        *gates(4, 4),
        -1,
        -1,
    ]


def states(net: Net, count: int, width: int = 4) -> list[int]:
    return [net.tensor(shape=[2, width], isVariable=True) for _ in range(count)]


@pytest.mark.parametrize(
    ("kind", "shape", "fields", "coupled", "peepholes"),
    [
        ("UnidirectionalSequenceLSTM", (2, 5, 3), {"cellClip": 0.4}, False, False),
        ("UnidirectionalSequenceLSTM", (5, 2, 3), {"timeMajor": True}, True, True),
        ("LSTM", (2, 3), {}, False, True),
    ],
)
def test_lstm(
    dunnock: Dunnock, kind: str, shape: tuple[int], fields: dict, coupled: bool, peepholes: bool
) -> None:
    net, table = Net(), options(kind, fusedActivationFunction=4, **fields)
    inputs = [net.input(x(*shape)), *lstm_weights(net, coupled, peepholes), *states(net, 2)]
    output = net.op(kind.replace("Sequence", "_SEQUENCE_").upper(), inputs, table)
    check(dunnock, net.finish(output), [x(*shape)], [x(*shape)])


@pytest.mark.parametrize("merged", [False, True])
def test_bidirectional_lstm(dunnock: Dunnock, merged: bool) -> None:
    net = Net()
    table = options("BidirectionalSequenceLSTM", fusedActivationFunction=4, mergeOutputs=merged)
    weights = [*lstm_weights(net, False, False), *lstm_weights(net, False, True)]
    inputs = [net.input(x(5, 2, 3)), *weights, *states(net, 4), *[-1] * 9]
    outputs = [net.tensor() for _ in range(2 - merged)]
    net.add("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, table)
    check(dunnock, net.finish(*outputs), [x(5, 2, 3)], [x(5, 2, 3)])


@pytest.mark.parametrize(
    ("kind", "table", "shape", "weights", "width"),
    [
        ("RNN", options("RNN", fusedActivationFunction=1), (2, 3), [(4, 3), (4, 4), (4,)], 4),
        (
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            options("SequenceRNN"),
            (2, 5, 3),
            [(4, 3), (4, 4), (4,)],
            4,
        ),
        (
            "SVDF",
            options("SVDF", rank=2, fusedActivationFunction=1),
            (2, 3),
            [(8, 3), (8, 3), (4,)],
            24,
        ),
    ],
)
def test_simpler_recurrent_layers(
    dunnock: Dunnock, kind: str, table: object, shape: tuple[int], weights: list, width: int
) -> None:
    net = Net()
    inputs = [
        net.input(x(*shape)),
        *(net.constant(x(*sizes)) for sizes in weights),
        *states(net, 1, width),
    ]
    check(dunnock, net.finish(net.op(kind, inputs, table)), *([x(*shape)] for _ in range(5)))


def test_a_branch_that_assigns_a_variable(dunnock: Dunnock) -> None:
    net = Net()
    first, yes, no = net.subgraph(), net.subgraph(), net.subgraph()

    def total(graph: Net) -> int:
        return graph.op(
            "VAR_HANDLE", [], options("VarHandle", sharedName="total"), dtype="resource"
        )

    first.add("ASSIGN_VARIABLE", [total(first), first.constant(x(3))], [])
    added = yes.op("ADD", [yes.op("READ_VARIABLE", [total(yes)], shape=[3]), yes.input(x(3))])
    yes.add("ASSIGN_VARIABLE", [total(yes), added], [])
    yes.finish(added)
    no.finish(no.op("NEG", [no.input(x(3))]))
    net.add("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=first.index))
    table = options("If", thenSubgraphIndex=yes.index, elseSubgraphIndex=no.index)
    model = net.finish(net.op("IF", [net.input(np.array([True])), net.input(x(3))], table))
    check(dunnock, model, *([np.array([flag]), x(3)] for flag in [True, False, False, True, True]))


def loop(turns: int) -> bytes:
    net, zero = Net(), np.array(0, np.int32)
    test, body = net.subgraph(), net.subgraph()
    counter, _ = test.input(zero), test.input(x(3))
    test.finish(test.op("LESS", [counter, test.ints(turns)], dtype="bool"))
    counter = body.op("ADD", [body.input(zero), body.ints(1)], dtype="int32")
    body.finish(counter, body.op("SIN", [body.input(x(3))]))
    outputs = [net.tensor("int32"), net.tensor()]
    table = options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    net.add("WHILE", [net.ints(0), net.input(x(3))], outputs, table)
    return net.finish(*outputs)


def test_loops_run_up_to_a_limit(dunnock: Dunnock) -> None:
    check(dunnock, loop(5), [x(3)])
    check(dunnock, loop(5000), [x(3)])
    with pytest.raises(Refused, match="1,000,000 turns"):
        dunnock.run(saved(dunnock, loop(2**31 - 1)), [x(3)])


@pytest.mark.parametrize("recursive", [False, True])
def test_composites_are_inlined(dunnock: Dunnock, recursive: bool) -> None:
    net = Net()
    inner = net.subgraph()
    table = options(
        "StableHLOComposite",
        name="sine",
        decompositionSubgraphIndex=inner.index,
        compositeAttributes=[0],
    )
    inner.finish(
        inner.op("STABLEHLO_COMPOSITE", [inner.input(x(3))], table)
        if recursive
        else inner.op("SIN", [inner.input(x(3))])
    )
    path, angles = (
        saved(dunnock, net.finish(net.op("STABLEHLO_COMPOSITE", [net.input(x(3))], table))),
        x(3),
    )
    if recursive:
        with pytest.raises(Refused, match="32 deep"):
            dunnock.convert(path)
    else:
        assert_matches(dunnock.run(path, [angles]), [np.sin(angles)])


@pytest.mark.parametrize(("padding", "size"), [(1, [10, 18]), (2, [12, 19])])
def test_mediapipe_transposed_convolution(dunnock: Dunnock, padding: int, size: list[int]) -> None:
    net, table = Net(), struct.pack("3i", padding, 3, 2)
    inputs = [net.input(x(1, 5, 6, 3)), net.constant(x(2, 4, 4, 3)), net.constant(x(2))]
    model = net.finish(net.op("Convolution2DTransposeBias", inputs, table, shape=[1, *size, 2]))
    check(dunnock, model, [x(1, 5, 6, 3)], kernels="AUTO")


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("least", [0.2, 0.97, 2.0])
def test_ssd_post_processing(dunnock: Dunnock, regular: bool, least: float) -> None:
    net, inputs = Net(), [x(1, 40, 4), np.abs(x(1, 40, 4))]
    settings = {"max_detections": 10, "max_classes_per_detection": 1, "detections_per_class": 4}
    settings |= {"num_classes": 3, "use_regular_nms": regular}
    settings |= {"nms_score_threshold": least, "nms_iou_threshold": 0.3}
    settings |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    operands = [*map(net.input, inputs), net.constant(np.abs(x(40, 4)) + np.float32(0.2))]
    outputs = [net.tensor() for _ in range(4)]
    net.add("TFLite_Detection_PostProcess", operands, outputs, bytes(flexbuffers.Dumps(settings)))
    model = net.finish(*outputs)
    expected = [array.copy() for array in litert(model, inputs)[0]]
    for rows in expected[:3]:
        rows[:, int(expected[3][0]) :] = 0  # LiteRT leaves these unwritten.
    assert_matches(dunnock.run(saved(dunnock, model), inputs), expected)


@pytest.mark.parametrize("version", [4, 5])
def test_non_max_suppression(dunnock: Dunnock, version: int) -> None:
    net, inputs = Net(), [x(30, 4), x(30)]
    limits = [net.constant(np.array(limit, np.float32)) for limit in [0.3, 0.1, 0.0][: version - 2]]
    outputs = [net.tensor(kind) for kind in ["int32", *["float32"] * (version - 4), "int32"]]
    net.add(
        f"NON_MAX_SUPPRESSION_V{version}", [*map(net.input, inputs), net.ints(20), *limits], outputs
    )
    check(dunnock, net.finish(*outputs), inputs)


@pytest.mark.parametrize("samples", [25, 40])
def test_spectrum(dunnock: Dunnock, samples: int) -> None:
    net = Net()
    spectrum = net.op("RFFT2D", [net.input(x(3, 1, samples)), net.ints([1, 32])], dtype="complex64")
    spectrum = net.op("RESHAPE", [spectrum, net.ints([3, 17])], dtype="complex64")
    model = net.finish(*(net.op(kind, [spectrum]) for kind in ["COMPLEX_ABS", "REAL", "IMAG"]))
    check(dunnock, model, [x(3, 1, samples)])


def sparse(net: Net, weights: Array) -> int:
    """Stores a [4, 8] matrix in blocks of [1, 4], of which a third are kept."""
    blocks = weights.reshape(4, 2, 4)
    blocks[np.arange(8).reshape(4, 2) % 3 > 0] = 0
    rows, columns = np.nonzero(blocks.any(2))
    table = schema.SparsityParametersT(
        [0, 1, 2], [1], [schema.DimensionMetadataT(denseSize=4) for _ in range(3)]
    )
    level = table.dimMetadata[1]
    level.format, level.arraySegmentsType, level.arrayIndicesType = 1, 1, 3
    level.arraySegments = schema.Int32VectorT(np.searchsorted(rows, range(5)).tolist())
    level.arrayIndices = schema.Uint8VectorT(columns.tolist())
    return net.op("DENSIFY", [net.constant(blocks[rows, columns], shape=[4, 8], sparsity=table)])


@pytest.mark.parametrize("form", ["int8", "int4", "sparse"])
def test_compressed_weights_of_float_layers(dunnock: Dunnock, form: str) -> None:
    net, steps, grid = Net(), np.random.randint(-8, 8, (4, 8)), Grid(np.abs(x(4)))
    weights, rows = (steps * grid.scale[:, None]).astype(np.float32), x(2, 8)
    if form == "sparse":
        stored = sparse(net, weights)
    elif form == "int4":
        pairs = (steps[:, ::2] & 15 | steps[:, 1::2] << 4).astype(np.int8)
        stored = net.constant(pairs, grid, shape=[4, 8], type=schema.TensorType.INT4)
    else:
        stored = net.constant(steps.astype(np.int8), grid)
    model = net.finish(
        net.op("FULLY_CONNECTED", [net.input(rows), stored], options("FullyConnected"))
    )
    assert_matches(dunnock.run(saved(dunnock, model), [rows]), [rows @ weights.T])


def test_sixteen_bit_activations(dunnock: Dunnock) -> None:
    net, wide = Net(), {"dtype": "int16", "grid": Grid(1 / 32768)}
    weights = net.constant(np.random.randint(-127, 128, (9, 8)).astype(np.int8), Grid(0.01))
    rows = net.op("QUANTIZE", [net.input(x(2, 8))], **wide)
    sums = net.op("FULLY_CONNECTED", [rows, weights, -1], options("FullyConnected"), **wide)
    check(dunnock, net.finish(net.op("DEQUANTIZE", [sums])), [x(2, 8)])


def test_one_error_lists_what_is_unsupported_and_cutting_avoids_it(dunnock: Dunnock) -> None:
    net, angles = Net(), x(3)
    sines = net.op("SIN", [net.input(angles)], name="sines")
    unique = net.op("UNIQUE", [sines], name="first;fused")
    path = saved(dunnock, net.finish(net.op("FlexErf", [unique], b"", name="second")))
    with pytest.raises(Refused, match=r"FlexErf \('second'\); UNIQUE \('first'\)"):
        dunnock.convert(path)
    assert_matches(dunnock.run(path, [angles], "--output", "sines"), [np.sin(angles)])


def test_an_error_names_its_node(dunnock: Dunnock) -> None:
    net = Net()
    output = net.op(
        "ADD", [net.input(x(3))] * 2, options("Add", fusedActivationFunction=5), name="sum"
    )
    with pytest.raises(Refused, match=r"node 'sum' \(ADD\): its fused_activation_function 5"):
        dunnock.convert(saved(dunnock, net.finish(output)))
