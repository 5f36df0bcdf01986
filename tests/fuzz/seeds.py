"""Fills the fuzzers' corpora: seeds.py CORPORA [FOLDER...].

The seeds are ONNX's conformance cases, the small models in each FOLDER (such as pytest's
`--basetemp`), and all of those converted by the program that DUNNOCK names.
"""

import os
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

MAX_BYTES = 24 << 10
# More cases of one operator add little but time.
PER_FAMILY = 4
PROGRAMS = ["inference.json", "inference.pdmodel", "__model__"]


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
    for suffix in ["onnx", "tflite", "paddle", "dnk"]:
        for path in (
            path for folder in folders for path in sorted(Path(folder).rglob(f"*.{suffix}"))
        ):
            add(path.parent.name + suffix, suffix, path.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
