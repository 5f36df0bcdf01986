"""Fills the fuzzers' corpora: seeds.py CORPORA [FOLDER...].

The seeds are ONNX's conformance cases, the small models in each FOLDER (such as pytest's
`--basetemp`), all of those converted by the program that DUNNOCK names, and inputs of each kind.
"""

import io
import os
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from PIL import Image

MAX_BYTES = 24 << 10
# More cases of one operator add little but time.
PER_FAMILY = 4
PROGRAMS = ["inference.json", "inference.pdmodel", "__model__"]
LABELS = [
    "\ufeffbackground\r\nant\r\n\r\nhoney bee\r\n",
    "0  ant\n2: bee\n",
    "<blk> 0\n  1\na 2\n",
    """{0: "jack-o'-lantern", 1: ('n1', 'it\\'s')}""",
    '{"size": 8, "id2label": {"0": "ant", "1": ["n2", "bee"]}}',
    "nc: 3\nnames:\n  0: &a ant\n  1: *a\nrest: [1, {b: c}]\ntext: |\n  x\n",
]


def conformance_cases():
    """Each case's name and model. Integer and short inputs become constants, as axes must be."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        graph, values = case.model.graph, case.data_sets[0][0]
        if "expanded" in case.name or not all(
            isinstance(x, np.ndarray | np.generic) for x in values
        ):
            continue
        for port, value in list(zip(graph.input, values, strict=False))[1:]:
            if (
                value.dtype.kind in "iu"
                or value.size <= 8
                or graph.node[0].op_type.startswith(("Conv", "LSTM", "GRU", "RNN"))
            ):
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
                graph.input.remove(port)
        yield graph.node[0].op_type, case.model.SerializeToString()


def add_paddle_models(corpora):
    """A program is joined to its parameters as a merged model is."""
    models = Path(__file__).resolve().parents[2] / "models/paddle"
    cases = [("paddle", path.read_bytes()) for path in models.glob("legacy/*.paddle")]
    for weights in [*models.glob("*/*/*.pdiparams"), *models.glob("*/*/__params__")]:
        [path] = (path for path in weights.parent.iterdir() if path.name in PROGRAMS)
        program = path.read_bytes()
        cases.append(
            ("program", len(program).to_bytes(8, "little") + program + weights.read_bytes())
        )
    for index, (target, content) in enumerate(cases):
        (corpora / target).mkdir(exist_ok=True)
        if len(content) < 400_000:
            (corpora / target / f"seed-{index}").write_bytes(content)


def pictures():
    """Streams of two JPEGs, and PNGs, in each layout."""
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (11, 19, 3), np.uint8))
    turned = Image.Exif()
    turned[0x112] = 6
    jpegs = [{}, {"progressive": True}, {"subsampling": 0}, {"restart_marker_rows": 1}]
    forms = [("JPEG", "RGB", options) for options in jpegs]
    forms += [("JPEG", mode, {"exif": turned}) for mode in ["L", "RGB", "CMYK"]]
    forms += [("PNG", mode, {"exif": turned}) for mode in ["1", "LA", "P", "RGBA"]]
    for form, mode, options in forms:
        photo.convert(mode).save(file := io.BytesIO(), form, **options)
        yield file.getvalue() * (2 if form == "JPEG" else 1)


def add_inputs(corpora):
    cases = [*pictures(), *(text.encode() for text in LABELS)]
    cases += [b"RAW:" + bytes([form, 0, 9, 7, 0, 0, 1, 2, 5, 3]) + bytes(300) for form in range(9)]
    for kind in ["<f4", ">i2", "<f8", "|b1", "<u8"]:
        np.save(file := io.BytesIO(), np.ones((2, 3, 2), kind, order="FC"[kind == "<f4"]))
        cases.append(file.getvalue())
    (corpora / "inputs").mkdir(exist_ok=True)
    for index, content in enumerate(cases):
        (corpora / "inputs" / f"seed-{index}").write_bytes(content)


def main(corpora, *folders):
    corpora, counts = Path(corpora), Counter()

    def add(family, suffix, content):
        if len(content) > MAX_BYTES or counts[family] >= PER_FAMILY:
            return
        name = f"seed-{family}-{counts[family]}"
        path = corpora / suffix / f"{name}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        command = [os.environ["DUNNOCK"], "convert", path, "-o", corpora / "dnk" / f"{name}.dnk"]
        counts[family] += (
            suffix == "dnk"
            or subprocess.run(command, capture_output=True, check=False).returncode == 0
        )

    (corpora / "dnk").mkdir(parents=True, exist_ok=True)
    for operator, content in conformance_cases():
        add(operator, "onnx", content)
    add_paddle_models(corpora)
    add_inputs(corpora)
    for suffix in ["onnx", "tflite", "paddle", "dnk"]:
        for path in (
            path for folder in folders for path in sorted(Path(folder).rglob(f"*.{suffix}"))
        ):
            add(path.parent.name + suffix, suffix, path.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
