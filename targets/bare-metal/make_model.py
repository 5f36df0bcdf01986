"""Writes a small seeded network, a frame, and the answer of ONNX's reference into a folder."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

NETWORK = """
<ir_version: 10, opset_import: ["" : 19]>
network (float[1, 3, 32, 32] picture) => (float[1, 10] scores) {
    a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (picture, stem)
    b = Relu (a)
    c = Conv <group = 16, pads = [1, 1, 1, 1]> (b, depthwise)
    d = Conv (c, pointwise)
    e = HardSwish (d)
    f = GlobalAveragePool (e)
    g = Flatten (f)
    h = Gemm <transB = 1> (g, head)
    scores = Softmax (h)
}
"""
WEIGHTS = {
    "stem": (16, 3, 3, 3),
    "depthwise": (16, 1, 3, 3),
    "pointwise": (24, 16, 1, 1),
    "head": (10, 24),
}


def main(folder: Path) -> None:
    rng, model = np.random.default_rng(0), parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        weights = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    pixels = rng.integers(0, 256, (32, 32, 3), np.uint8)
    picture = pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255
    (scores,) = ReferenceEvaluator(model).run(None, {"picture": picture})
    onnx.save(model, folder / "model.onnx")
    pixels.tofile(folder / "pixels.bin")
    np.asarray(scores, np.float32).tofile(folder / "expected.bin")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
