#!/usr/bin/env python3
"""Build a whole MobileNet v2 with seeded weights, from onnx, numpy and onnxruntime alone.

    build_seeded_mobilenet.py DIR      writes model.onnx, input_0.npy and expected_0.npy

It stands in for the zoo's export where PyTorch is too large to install, as in CI. The graph is
raw: batch norm and ReLU6 are nodes of their own, for the converter to fuse.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# ONNX Runtime reports usage over the network unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

INPUT_SHAPE = (1, 3, 224, 224)
CLASSES = 1000
# Expansion, output channels, blocks and first stride (Sandler et al., 2018, table 2).
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class Network:
    """An ONNX graph under construction."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Any) -> str:
        """Add a float constant; return its name."""
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node; return the name of its output."""
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weights(self, *shape: int) -> str:
        """Add weights that keep the variance, and sum to zero so that offsets do not build up."""
        values = self.rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        return self.constant(values - values.mean(tuple(range(1, len(shape))), keepdims=True))

    def conv(self, x: str, shape: tuple[int, int, int], stride: int = 1, group: int = 1) -> str:
        """Add a convolution of (outputs, inputs per group, kernel size), and its batch norm."""
        outputs, inputs, size = shape
        weights = self.weights(outputs, inputs, size, size)
        x = self.node("Conv", x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        scale, shift, mean, variance = (
            self.constant(self.rng.uniform(low, high, outputs))
            for low, high in ((0.8, 1.1), (0, 0.5), (-0.1, 0.1), (0.8, 1.2))
        )
        return self.node("BatchNormalization", x, scale, shift, mean, variance)

    def relu6(self, x: str) -> str:
        """Add a clip to 0..6."""
        return self.node("Clip", x, self.constant(0), self.constant(6))


def mobilenet_v2(rng: np.random.Generator) -> onnx.ModelProto:
    """Return the network, from image to class scores."""
    net = Network(rng)
    x, channels = net.relu6(net.conv("input", (32, 3, 3), stride=2)), 32
    for expansion, outputs, blocks, first_stride in STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = channels * expansion
            y = net.relu6(net.conv(x, (wide, channels, 1))) if expansion > 1 else x
            y = net.relu6(net.conv(y, (wide, 1, 3), stride, group=wide))
            y = net.conv(y, (outputs, wide, 1))
            x = net.node("Add", x, y) if (stride, channels) == (1, outputs) else y
            channels = outputs
    x = net.relu6(net.conv(x, (1280, channels, 1)))
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    bias = net.constant(rng.normal(0, 0.1, CLASSES))
    x = net.node("Gemm", x, net.weights(CLASSES, 1280), bias, transB=1)
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, INPUT_SHAPE)
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, (1, CLASSES))
    graph = helper.make_graph(net.nodes, "mobilenet_v2", [image], [scores], net.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def build(out: Path) -> None:
    """Write the model, a seeded input, and ONNX Runtime's output with optimisation off."""
    rng = np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    onnx.save(mobilenet_v2(rng), out / "model.onnx")
    image = rng.standard_normal(INPUT_SHAPE, dtype=np.float32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(out / "model.onnx", options)
    np.save(out / "input_0.npy", image)
    np.save(out / "expected_0.npy", session.run(None, {"input": image})[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dir", metavar="DIR", type=Path)
    build(parser.parse_args().dir)
