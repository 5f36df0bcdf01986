"""Whole networks: the demo, and a MobileNet v2 on every core."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import PROGRAM, ROOT, Dunnock, assert_matches


@pytest.fixture(scope="module")
def mobilenet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mobilenet")
    subprocess.run([sys.executable, ROOT / "models/build_seeded_mobilenet.py", folder], check=True)
    Dunnock(folder).call("convert", folder / "model.onnx", "-o", folder / "model.dnk")
    return folder


def test_the_demo_sees_a_cat(dunnock):
    lines = dunnock.call("run", ROOT / "models/resnet18.onnx", ROOT / "models/cat.png").splitlines()
    assert len(lines) == 5
    assert lines[0].endswith("Egyptian cat")


@pytest.mark.parametrize(
    ("cpu", "backend"), [("host", "auto"), ("cortex-a7", "neon"), ("cortex-a53", "neon")]
)
def test_one_file_matches_on_every_target(dunnock, mobilenet, cpu, backend):
    inputs = [np.load(mobilenet / "input_0.npy")]
    outputs = dunnock.on(cpu).run(
        mobilenet / "model.dnk", inputs, "--backend", backend, "--threads", 2
    )
    assert_matches(outputs, [np.load(mobilenet / "expected_0.npy")])


def test_the_arena_is_small_and_grows_with_the_pixels(dunnock, mobilenet):
    def arena(*arguments):
        return json.loads(dunnock.call("inspect", *arguments, "--json"))["arena_bytes"]

    assert arena(mobilenet / "model.dnk") <= 2_000_000
    assert arena(mobilenet / "model.onnx", "--no-chains") >= 6_000_000
    model, open_sized = onnx.load(mobilenet / "model.onnx"), dunnock.path(".onnx")
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "side"
    onnx.save(model, open_sized)
    assert arena(open_sized, "--shape", "1x3x708x708") <= 10 * arena(mobilenet / "model.dnk")


@pytest.mark.parametrize(
    ("cpu", "backend"),
    [("cortex-a7,neon=off", "portable"), ("cortex-a72", "neon"), ("cortex-a76", "neon")],
)
@pytest.mark.parametrize("name", ["f32", "f16", "int8"])
def test_older_and_newer_arm_cores(dunnock, cpu, backend, name):
    report = dunnock.on(cpu).call("bench", ROOT / f"tests/golden/{name}.dnk", "--runs", 1, "--json")
    assert json.loads(report)["backend"] == backend


@pytest.mark.skipif(b"x86-64" not in PROGRAM.read_bytes()[:1024], reason="the host is not x86-64")
@pytest.mark.parametrize("name", ["f32", "f16", "int8"])
def test_x86_without_avx(name):
    command = [
        "qemu-x86_64",
        "-cpu",
        "Nehalem",
        PROGRAM,
        "bench",
        ROOT / f"tests/golden/{name}.dnk",
        "--json",
    ]
    assert json.loads(subprocess.check_output(command))["backend"] == "portable"
