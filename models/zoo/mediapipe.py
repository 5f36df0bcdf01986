"""MediaPipe's TFLite models, and an int8 form of its face detector."""

from __future__ import annotations

import contextlib
import io
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.model import Case, Model
from zoo.reference import tflite_runner
from zoo.samples import (
    calibration_crops,
    nhwc,
    photo,
)
from zoo.wheels import MEDIAPIPE, unpack


def blazeface(out: Path) -> Model:
    """Take MediaPipe's short-range face detector (float16 weights)."""
    member = "mediapipe/modules/face_detection/face_detection_short_range.tflite"
    return Model(
        *unpack(out, MEDIAPIPE, member),
        "Apache-2.0",
        True,
        "RGB, 128x128, -1..1, NHWC; astronaut.png, alt rocket.jpg (no face)",
        [nhwc(photo("astronaut.png"), 128, 128) * 2 - 1],
        [nhwc(photo("rocket.jpg"), 128, 128) * 2 - 1],
        describe=lambda outputs: f"best face logit {outputs[1].max():.2f}",
    )


def selfie_segmentation(out: Path) -> Model:
    """Take MediaPipe's person segmenter (MobileNet v3 blocks, one custom operator)."""
    member = "mediapipe/modules/selfie_segmentation/selfie_segmentation.tflite"
    return Model(
        *unpack(out, MEDIAPIPE, member),
        "Apache-2.0",
        True,
        "RGB, 256x256, 0..1, NHWC; astronaut.png, alt camera.png",
        [nhwc(photo("astronaut.png"), 256, 256)],
        [nhwc(photo("camera.png"), 256, 256)],
        describe=lambda outputs: f"{(outputs[0] > 0.5).mean():.0%} of pixels are person",
    )


def hand_landmark(out: Path) -> Model:
    """Take MediaPipe's hand landmark model (pretrained MobileNet v2 blocks)."""
    member = "mediapipe/modules/hand_landmark/hand_landmark_lite.tflite"
    return Model(
        *unpack(out, MEDIAPIPE, member),
        "Apache-2.0",
        True,
        "RGB, 224x224, 0..1, NHWC; part of camera.png, alt rocket.jpg; neither scores as a hand",
        [nhwc(photo("camera.png").crop((200, 120, 330, 250)), 224, 224)],
        [nhwc(photo("rocket.jpg"), 224, 224)],
        describe=lambda outputs: f"hand probability {outputs[1].item():.2f}",
    )


def blazeface_int8(out: Path) -> Model:
    """Quantise the face detector to int8 throughout with LiteRT's quantiser."""
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils
    from litert_quantizer import quantizer, recipe

    model = blazeface(out)
    # The quantiser wants float32 weights, a signature and the newer operator code
    # field (without which it takes every operator for ADD); this file has none.
    proto = flatbuffer_utils.read_model(str(model.path))
    for code in proto.operatorCodes:
        code.builtinCode = code.deprecatedBuiltinCode
    graph, kept = proto.subgraphs[0], []
    for op in graph.operators:
        code = proto.operatorCodes[op.opcodeIndex]
        if code.builtinCode != schema.BuiltinOperator.DEQUANTIZE:
            kept.append(op)
            continue
        half, full = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
        buffer = proto.buffers[half.buffer]
        values = np.frombuffer(bytes(buffer.data), dtype=np.float16)
        buffer.data = values.astype(np.float32).view(np.uint8)
        full.buffer = half.buffer
    graph.operators = kept
    used = sorted({i for op in kept for i in (*op.inputs, *op.outputs)})
    graph.tensors = [graph.tensors[i] for i in used]
    for part in (graph, *kept):
        part.inputs = [used.index(i) for i in part.inputs]
        part.outputs = [used.index(i) for i in part.outputs]

    def ports(indices: Sequence[int]) -> list[Any]:
        return [schema.TensorMapT(graph.tensors[i].name, i) for i in indices]

    proto.signatureDefs = [schema.SignatureDefT(ports(graph.inputs), ports(graph.outputs), b"main")]
    flatbuffer_utils.write_model(proto, str(model.path))
    # It averages ranges over samples, so faceless photos would clip a face's score.
    faces = itertools.islice(calibration_crops(16), 16)
    feeds = [{"input": nhwc(crop, 128, 128) * 2 - 1} for crop in faces]
    tool = quantizer.Quantizer(bytearray(model.path.read_bytes()))
    tool.load_quantization_recipe(recipe.static_wi8_ai8())
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        ranges = tool.calibrate({"main": feeds}, num_threads=1)
        model.path.write_bytes(tool.quantize(ranges).quantized_model)

    facts = tflite_runner(model.path)[1]
    scale, zero = facts["inputs"][0]["scale_and_zero_point"]
    logit_scale, logit_zero = facts["outputs"][1]["scale_and_zero_point"]

    def to_int8(case: Case) -> Case:
        return [np.round(x / scale + zero).clip(-128, 127).astype(np.int8) for x in case]

    model.case, model.alt = to_int8(model.case), to_int8(model.alt or [])
    model.source += "; litert-quantizer static_wi8_ai8"
    model.preprocessing += "; then to int8 by the input's scale and zero point"
    model.describe = lambda outputs: (
        f"best face logit {(int(outputs[1].max()) - logit_zero) * logit_scale:.2f}"
    )
    return model
