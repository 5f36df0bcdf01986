"""Builds small ONNX models, and compares Dunnock's results on them with ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime
from conftest import assert_matches
from onnx import helper, numpy_helper


class Network:
    """A graph under construction. `net.Relu(x)` adds a node; arrays become initializers."""

    def __init__(self, opset=19, seed=0):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers, self.functions = [], [], [], []
        self.prefix = "v"

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{self.prefix}{len(self.nodes)}_{index}" for index in range(outputs)]
            operands = [self.operand(value) for value in inputs]
            self.nodes.append(helper.make_node(operator, operands, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def operand(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"{self.prefix}_constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def input(self, shape, dtype=np.float32):
        name = f"x{len(self.inputs)}"
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def random(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def weights(self, *shape):
        """Random weights that keep activations near unit size."""
        return self.random(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def branch(self, prefix):
        """A network for a subgraph, which may use this one's values."""
        inner = Network(self.opset)
        inner.prefix = prefix
        return inner

    def graph(self, *outputs):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, self.prefix, self.inputs, ports, self.initializers)

    def model(self, *outputs):
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid(domain, 1) for domain in domains]
        opsets.append(helper.make_opsetid("", self.opset))
        return helper.make_model(
            self.graph(*outputs), opset_imports=opsets, ir_version=10, functions=self.functions
        )


def save(dunnock, model, **options):
    path = dunnock.path(".onnx")
    onnx.save(model, path, **options)
    return path


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def check(dunnock, model, *inputs):
    """Runs the source model at the inputs' shapes, and returns the outputs, which match."""
    outputs = dunnock.run(save(dunnock, model), inputs)
    assert_matches(outputs, reference(model, inputs))
    return outputs


def check_ranged(dunnock, model, shapes, cases):
    """Converts once with `--shape` ranges; the one file matches on each list of inputs."""
    flags = [word for shape in shapes for word in ("--shape", shape)]
    converted = dunnock.convert(save(dunnock, model), *flags)
    for inputs in cases:
        assert_matches(dunnock.run(converted, inputs), reference(model, inputs))
    return converted
