"""Seeded networks that are small enough to run thousands of times under emulation."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
MEAN, STD = (0.5, 0.25, 0.75), (0.25, 0.5, 0.125)


def build(graph, weights=None, metadata=None):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> {graph}')
    rng = np.random.default_rng(0)
    for name, shape in (weights or {}).items():
        values = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    helper.set_model_props(model, metadata or {})
    return model


def classifier(side, channels):
    graph = f"""classifier (float[1, 3, {side}, {side}] picture) => (float[1, 10] scores) {{
        a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (picture, first)
        b = Relu (a)
        c = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (b, second)
        d = GlobalAveragePool (c)
        e = Flatten (d)
        scores = Gemm <transB = 1> (e, head)
    }}"""
    weights = {
        "first": (channels, 3, 3, 3),
        "second": (channels, channels, 3, 3),
        "head": (10, channels),
    }
    image = {"image.mean": ",".join(map(str, MEAN)), "image.std": ",".join(map(str, STD))}
    return build(graph, weights, {"labels": "\n".join(LABELS), **image})


def crnn():
    """Reads a line of any width: a convolution, an LSTM each way, and CTC scores."""
    graph = """crnn (float[1, 1, 8, width] line) => (float[steps, 1, 11] scores) {
        a = Conv <strides = [1, 2]> (line, stem)
        b = Relu (a)
        rows = Constant <value_ints = [2]> ()
        c = Squeeze (b, rows)
        d = Transpose <perm = [2, 0, 1]> (c)
        e = LSTM <hidden_size = 48, direction = "bidirectional"> (d, input, recurrent)
        flat = Constant <value_ints = [0, 1, 96]> ()
        f = Reshape (e, flat)
        scores = MatMul (f, head)
    }"""
    weights = {
        "stem": (32, 1, 8, 2),
        "input": (2, 192, 32),
        "recurrent": (2, 192, 48),
        "head": (96, 11),
    }
    return build(graph, weights, {"labels": "\n".join(LABELS), "ctc.blank": "first"})


def convert(dunnock, model, *flags):
    source = dunnock.path(".onnx")
    onnx.save(model, source)
    return dunnock.convert(source, *flags)


def reference(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def normalised(pixels):
    """The classifiers' input for an RGB picture of their size."""
    return ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None].astype(np.float32)
