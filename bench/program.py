"""What the benchmarks share: building Dunnock, converting zoo models, and printing tables."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLASSIFIERS = ["mobilenet_v1", "mobilenet_v2", "mobilenet_v3_small", "resnet18"]


def build(target: str | None = None) -> Path:
    """Build the program for this machine or for a Rust target, and return its path."""
    flags = ["--target", target] if target else []
    subprocess.run(["cargo", "build", "--quiet", "--release", *flags], cwd=ROOT, check=True)
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    return folder / (target or "") / "release" / "dunnock"


def source_in(folder: Path) -> Path:
    """Return a zoo model's file."""
    is_tflite = "tflite" in json.loads((folder / "meta.json").read_text())["opsets"]
    return folder / ("model.tflite" if is_tflite else "model.onnx")


def is_quantised(folder: Path) -> bool:
    """Return whether a zoo model computes in integers, as its operators or its ports show."""
    meta = json.loads((folder / "meta.json").read_text())
    scales = (port.get("scale_and_zero_point", [0])[0] for port in meta["inputs"] + meta["outputs"])
    integer_operator = re.compile("Quantize|^QUANTIZE|QLinear|Integer|NBits")
    return any(scales) or any(map(integer_operator.search, meta["operators"]))


def inputs_in(folder: Path) -> list[str]:
    """Return a zoo model's input files, in order."""
    return [str(folder / f"input_{n}.npy") for n in range(len(list(folder.glob("input_*.npy"))))]


def convert(program: Path, folder: Path, output: Path, *flags: str) -> Path:
    """Convert a zoo model at the shapes of its main input."""
    meta = json.loads((folder / "meta.json").read_text())
    source = source_in(folder)
    shapes = [f"--shape={'x'.join(map(str, port['shape']))}" for port in meta["inputs"]]
    command = [str(program), "convert", str(source), "-o", str(output), *shapes, *flags]
    command += meta.get("flags", [])
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return output


def table(headings: list[str], rows: list[list[str]]) -> str:
    """Format a Markdown table that also lines up as plain text."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
