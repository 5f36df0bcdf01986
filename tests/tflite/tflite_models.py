"""Writing small TFLite models, and running them in LiteRT for the right answer.

Run as a script, it writes the fixtures beside it.
"""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import NDArray

Array = NDArray[Any]

TYPES = {
    "float32": 0,
    "float16": 1,
    "int32": 2,
    "uint8": 3,
    "int64": 4,
    "bool": 6,
    "int16": 7,
    "complex64": 8,
    "int8": 9,
    "resource": 13,
}


@dataclass
class Grid:
    """What integers stand for. Several scales run along `axis`."""

    scale: Any
    zero: int = 0
    axis: int = 0

    def quantize(self, reals: Array, dtype: str) -> Array:
        shape = [-1 if axis == self.axis else 1 for axis in range(reals.ndim)]
        scale = np.reshape(self.scale, shape) if np.ndim(self.scale) else self.scale
        limits = np.iinfo(dtype)
        return np.clip(np.round(reals / scale) + self.zero, limits.min, limits.max).astype(dtype)


def options(kind: str, **fields: object) -> Any:
    """The table `<kind>Options` with these fields."""
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


@dataclass
class Net:
    """A subgraph. The first of a model makes the others."""

    model: Any = None
    graph: Any = field(default_factory=schema.SubGraphT)

    def __post_init__(self) -> None:
        if self.model is None:
            self.model = schema.ModelT()
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.subgraphs, self.model.operatorCodes = [], []
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []

    def subgraph(self) -> "Net":
        return Net(self.model)

    def tensor(
        self,
        dtype: str = "float32",
        shape: Sequence[int] = (),
        grid: Grid | None = None,
        **fields: object,
    ) -> int:
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}"
        tensor.type, tensor.shape = TYPES[dtype], list(shape)
        if grid:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.ravel(grid.scale).tolist()
            tensor.quantization.zeroPoint = [grid.zero] * np.size(grid.scale)
            tensor.quantization.quantizedDimension = grid.axis
        vars(tensor).update(fields)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, array: Array, grid: Grid | None = None, **fields: Any) -> int:
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        fields = {"shape": array.shape, "buffer": len(self.model.buffers) - 1} | fields
        return self.tensor(array.dtype.name, grid=grid, **fields)

    def ints(self, values: object) -> int:
        return self.constant(np.array(values, np.int32))

    def input(self, like: Array, grid: Grid | None = None, **fields: Any) -> int:
        self.graph.inputs.append(self.tensor(like.dtype.name, like.shape, grid, **fields))
        return self.graph.inputs[-1]

    def add(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], table: Any = None
    ) -> None:
        """Adds an operator. A custom one has bytes for its `table`."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        if isinstance(table, bytes):
            code.builtinCode, code.customCode = schema.BuiltinOperator.CUSTOM, kind
            operator.customOptions = list(table)
        else:
            code.builtinCode = getattr(schema.BuiltinOperator, kind)
            name = type(table).__name__.removesuffix("T")
            if hasattr(schema.BuiltinOptions, name):
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
                operator.builtinOptions = table
            elif table:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
                operator.builtinOptions2 = table
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def op(self, kind: str, inputs: Sequence[int], table: Any = None, **output: Any) -> int:
        """Adds an operator with one new output, which it returns."""
        self.add(kind, inputs, [result := self.tensor(**output)], table)
        return result

    def finish(self, *outputs: int) -> bytes:
        """Sets the outputs, and returns the whole model's file."""
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def litert(
    model: bytes, *calls: Sequence[Array], kernels: str = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
) -> list[list[Array]]:
    """The outputs of consecutive calls. BUILTIN_REF picks the reference kernels, AUTO XNNPACK's."""
    kind = interpreter.OpResolverType[kernels]
    engine = interpreter.Interpreter(model_content=model, experimental_op_resolver_type=kind)
    ports = [port["index"] for port in engine.get_input_details()]
    for port, array in zip(ports, calls[0], strict=True):
        engine.resize_tensor_input(port, array.shape)
    engine.allocate_tensors()
    results = []
    for inputs in calls:
        for port, array in zip(ports, inputs, strict=True):
            engine.set_tensor(port, array)
        engine.invoke()
        results.append([engine.get_tensor(port["index"]) for port in engine.get_output_details()])
    return results


def streaming_int8() -> bytes:
    """A wake-word model in miniature, which remembers the last three of its [1, 1, 1, 8] frames."""
    random, net = np.random.default_rng(1), Net()
    frames, features = Grid(0.05, -3), Grid(0.04, -128)
    handle = options("VarHandle", sharedName="memory", container="")

    first = net.subgraph()
    silence = first.constant(np.full((1, 3, 1, 8), frames.zero, np.int8), frames)
    first.add(
        "ASSIGN_VARIABLE", [first.op("VAR_HANDLE", [], handle, dtype="resource"), silence], []
    )
    net.add("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=first.index))

    def weighted(kind: str, x: int, shape: list[int], axis: int, table: Any, grid: Grid) -> int:
        scales = random.uniform(0.002, 0.004, shape[axis]).astype(np.float32)
        weights = random.integers(-127, 128, shape).astype(np.int8)
        bias = random.integers(-2000, 2000, shape[axis]).astype(np.int32)
        step = net.graph.tensors[x].quantization.scale[0]
        operands = [
            net.constant(weights, Grid(scales, 0, axis)),
            net.constant(bias, Grid(scales * step)),
        ]
        return net.op(kind, [x, *operands], table, dtype="int8", grid=grid)

    like = {"dtype": "int8", "grid": frames}
    frame = net.input(np.zeros((1, 1, 1, 8), np.int8), frames)
    variable = net.op("VAR_HANDLE", [], handle, dtype="resource")
    past = net.op("READ_VARIABLE", [variable], shape=[1, 3, 1, 8], **like)
    window = net.op("CONCATENATION", [past, frame], options("Concatenation", axis=1), **like)
    kept = net.op("SLICE", [window, net.ints([0, 1, 0, 0]), net.ints([-1] * 4)], **like)
    net.add("ASSIGN_VARIABLE", [variable, kept], [])
    table = options("DepthwiseConv2D", padding=1, strideW=1, strideH=1, depthMultiplier=1)
    x = weighted("DEPTHWISE_CONV_2D", window, [1, 4, 1, 8], 3, table, frames)
    table = options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=1)
    x = weighted("CONV_2D", x, [16, 1, 1, 8], 0, table, features)
    x = weighted("FULLY_CONNECTED", x, [4, 16], 0, options("FullyConnected"), frames)
    x = net.op("LOGISTIC", [x], dtype="int8", grid=Grid(1 / 256, -128))
    return net.finish(net.op("QUANTIZE", [x], dtype="uint8", grid=Grid(1 / 256)))


def small_image_model() -> bytes:
    """A float model of [1, 8, 8, 3] images, with half-precision weights and an open batch size."""
    random, net = np.random.default_rng(2), Net()

    def weights(*shape: int) -> int:
        return net.op("DEQUANTIZE", [net.constant(random.normal(0, 0.3, shape).astype(np.float16))])

    x = net.input(np.zeros((1, 8, 8, 3), np.float32), shapeSignature=[-1, 8, 8, 3])
    table = options("Conv2D", strideW=2, strideH=2, fusedActivationFunction=3)
    x = net.op("CONV_2D", [x, weights(4, 3, 3, 3), weights(4)], table)
    table = options("Pool2D", strideW=2, strideH=2, filterWidth=3, filterHeight=3)
    y = net.op("HARD_SWISH", [net.op("AVERAGE_POOL_2D", [x], table)])
    y = net.op(
        "RESIZE_BILINEAR", [y, net.ints([4, 4])], options("ResizeBilinear", halfPixelCenters=True)
    )
    x = net.op("PAD", [net.op("ADD", [x, y]), net.ints([[0, 0], [0, 0], [0, 0], [0, 2]])])
    x = net.op("MEAN", [x, net.ints([1, 2])], options("Reducer"))
    x = net.op("FULLY_CONNECTED", [x, weights(5, 6), weights(5)], options("FullyConnected"))
    return net.finish(net.op("SOFTMAX", [x], options("Softmax", beta=1.0)))


def metadata(mean: float, std: float, label_file: str) -> bytes:
    """A flatbuffer of `metadata_schema.fbs`, for the first input and the first output."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], codes: dict[int, int] | None = None) -> int:
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, code in (codes or {}).items():
            builder.PrependUint8Slot(slot, code, 0)
        return builder.EndObject()

    def listed(offset: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    levels = [builder.CreateNumpyVector(np.float32([level])) for level in (mean, std)]
    normalization = table({1: table(dict(enumerate(levels)))}, {0: 1})
    picture = table({4: listed(normalization)})
    scores = table({6: listed(table({0: builder.CreateString(label_file)}, {2: 3}))})
    subgraph = table({2: listed(picture), 3: listed(scores)})
    builder.Finish(table({3: listed(subgraph)}), b"M001")
    return bytes(builder.Output())


def described_detector() -> bytes:
    """An SSD of two classes, with its pre-processing in metadata and its labels in an archive."""
    random, net = np.random.default_rng(3), Net()
    picture = net.input(np.zeros((1, 4, 4, 3), np.float32))
    rows = net.op("RESHAPE", [picture, net.ints([1, 16, 3])])
    boxes = net.op("PAD", [rows, net.ints([[0, 0], [0, 0], [0, 1]])])
    settings = {"max_detections": 4, "max_classes_per_detection": 1, "num_classes": 2}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    settings |= {f"{axis}_scale": 10.0 for axis in "yxhw"}
    operands = [boxes, rows, net.constant(random.uniform(0.2, 0.6, (16, 4)).astype(np.float32))]
    results = [net.tensor() for _ in range(4)]
    net.add("TFLite_Detection_PostProcess", operands, results, bytes(flexbuffers.Dumps(settings)))

    return with_metadata(net, *results)


def with_metadata(net: Net, *outputs: int) -> bytes:
    """Finishes a model with a mean of 51, a std of 255, and the labels ant and bee."""
    net.constant(np.frombuffer(metadata(51, 255, "names.txt"), np.uint8))
    net.model.metadata = [entry := schema.MetadataT()]
    entry.name, entry.buffer = "TFLITE_METADATA", len(net.model.buffers) - 1
    with zipfile.ZipFile(file := io.BytesIO(net.finish(*outputs)), "a") as archive:
        archive.writestr(zipfile.ZipInfo("names.txt"), "ant\nbee\n", zipfile.ZIP_DEFLATED)
    return file.getvalue()


FIXTURES = {
    "streaming_int8.tflite": streaming_int8,
    "image_f16.tflite": small_image_model,
    "described.tflite": described_detector,
}

if __name__ == "__main__":
    for name, write in FIXTURES.items():
        Path(__file__).with_name(name).write_bytes(write())
