"""The models in models/paddle against Paddle's own results, in every form, and the old command."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, Array, Dunnock, Refused
from paddle_files import separate, unmerge

MODELS = ROOT / "models/paddle"
FLUID = MODELS / "fluid/crnn_ctc_fluid"
RESNET = MODELS / "legacy/resnet_mini.paddle"
MOBILENET = MODELS / "legacy/mobilenet_v1_025.paddle"
SOURCES = [
    *(
        MODELS / "legacy" / f"{name}.paddle"
        for name in ["crnn_mini", "layer_zoo", "resnet_mini.trainerconfig"]
    ),
    *(
        MODELS / "modern" / f"{name}_{form}" / f"inference.{form}"
        for name in ["crnn_ctc_mini", "mobilenet_v3_mini", "op_zoo"]
        for form in ["json", "pdmodel"]
    ),
    RESNET,
    MOBILENET,
    FLUID,
]


def cases(source: Path) -> list[tuple[Array, Array]]:
    if source.suffix == ".paddle":
        inputs = [source.with_name(source.name.split(".")[0] + ".input.npy")]
    else:
        inputs = sorted((source if source.is_dir() else source.parent).glob("input*.npy"))
    assert inputs
    return [
        (np.load(path), np.load(path.with_name(path.name.replace("input", "expected"))))
        for path in inputs
    ]


def check(dunnock: Dunnock, model: Path, source: Path, *flags: object) -> None:
    for image, expected in cases(source):
        np.testing.assert_allclose(
            dunnock.run(model, [image], *flags)[0], expected, rtol=0, atol=1e-4, strict=True
        )


def write(folder: Path, files: dict[str, bytes]) -> Path:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("cpu", ["host", "cortex-a7", "cortex-a53"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: str(path.relative_to(MODELS)))
def test_matches_paddle(dunnock: Dunnock, source: Path, cpu: str) -> None:
    check(dunnock.on(cpu), source, source)


@pytest.mark.parametrize("form", ["json", "pdmodel"])
@pytest.mark.parametrize(
    ("name", "shape"), [("crnn_ctc_mini", "1..2x3x32x16..256"), ("op_zoo", "1..2x6x6..9x6..10")]
)
def test_one_file_serves_every_size(dunnock: Dunnock, name: str, shape: str, form: str) -> None:
    folder = MODELS / "modern" / f"{name}_{form}"
    check(dunnock, dunnock.convert(folder, "--shape", shape), folder)


def test_fluid_reads_lines_of_any_width(dunnock: Dunnock) -> None:
    [(images, _)] = cases(FLUID)
    ranged = dunnock.convert(FLUID / "__model__", "--shape", "1..2x1x48x32..400")
    for image, line in zip(images, (FLUID / "labels0.txt").read_text().splitlines(), strict=True):
        assert dunnock.run(ranged, [image[None]])[1].tolist() == [
            [int(label)] for label in line.split()
        ]
    narrow = [images[..., :77]]
    for got, want in zip(dunnock.run(ranged, narrow), dunnock.run(FLUID, narrow), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_legacy_takes_plain_rows_but_not_channels_last(dunnock: Dunnock) -> None:
    [(images, expected)] = cases(RESNET)
    np.testing.assert_allclose(dunnock.run(RESNET, [images.reshape(3, -1)])[0], expected, atol=1e-4)
    with pytest.raises(Refused, match=r"\?x3x64x64, not 3x64x64x3"):
        dunnock.run(RESNET, [images.transpose(0, 2, 3, 1)])


def test_unmerged(dunnock: Dunnock) -> None:
    configuration, records = unmerge(RESNET.read_bytes())
    model = write(dunnock.path(), {"config.bin": configuration}) / "config.bin"
    with pytest.raises(Refused, match="--parameters DIR"):
        dunnock.convert(model)
    elsewhere = write(dunnock.path(), records)
    check(dunnock, model, RESNET, "--parameters", elsewhere)
    folder = elsewhere.rename(model.parent / "pass-00009")
    check(dunnock, model, RESNET)
    (folder / (last := list(records)[-1])).unlink()
    with pytest.raises(Refused, match=f"{last} is missing"):
        dunnock.convert(model)


def test_fluid_with_a_file_for_each_parameter(dunnock: Dunnock) -> None:
    program = (FLUID / "__model__").read_bytes()
    folder = write(dunnock.path(), {"__model__": program})
    with pytest.raises(Refused, match="__params__ is missing"):
        dunnock.convert(folder)
    records = separate(program, (FLUID / "__params__").read_bytes())
    check(dunnock, write(folder, records), FLUID)
    (folder / (first := min(records))).unlink()
    with pytest.raises(Refused, match=f"{first} is missing"):
        dunnock.convert(folder)


@pytest.mark.parametrize("form", ["json", "pdmodel"])
def test_damaged_programs_are_named(dunnock: Dunnock, form: str) -> None:
    folder = shutil.copytree(MODELS / f"modern/mobilenet_v3_mini_{form}", dunnock.path())
    model, weights = folder / f"inference.{form}", folder / "inference.pdiparams"
    program, values = model.read_bytes(), weights.read_bytes()
    for content, message in [
        (values[:-1], r"inference.pdiparams: parameter '.+truncated"),
        (values + b"?", "1 bytes are left"),
    ]:
        weights.write_bytes(content)
        with pytest.raises(Refused, match=message):
            dunnock.convert(model)
    weights.unlink()
    for content, message in [
        (program, "inference.pdiparams is missing"),
        (program[:-99], f"inference.{form}: it is truncated"),
        (
            program.replace(b"softmax", b"softmin").replace(b"pool2d", b"pool9d"),
            r"pool9d \('.+softmin \('",
        ),
    ]:
        model.write_bytes(content)
        with pytest.raises(Refused, match=message):
            dunnock.convert(model)


def test_damaged_merged_files_are_named(dunnock: Dunnock) -> None:
    model, merged = dunnock.path(".paddle"), RESNET.read_bytes()
    for content, message in [
        (merged[:5], "truncated"),
        (merged[:500], "truncated"),
        (merged[:-1], "parameter '.+truncated"),
        (merged.replace(b"\x06exconv", b"\x06deconv"), r"deconv \('__conv_0__'"),
    ]:
        model.write_bytes(content)
        with pytest.raises(Refused, match=f"{model.name}: .*{message}"):
            dunnock.convert(model)


def steps(printed: str) -> list[str]:
    return [re.fullmatch(r"Time of (.+) \d[\d.]* ms\.", line)[1] for line in printed.splitlines()]


MERGED_STEPS = ["init paddle", "create from merged model file", "forward time"]


def test_old_command_on_armv7(dunnock: Dunnock) -> None:
    assert (
        steps(dunnock.on("cortex-a7").call("--merged_model", MOBILENET, "--input_size", 150528))
        == MERGED_STEPS
    )


def test_old_command(dunnock: Dunnock) -> None:
    for model in RESNET, dunnock.convert(RESNET, "--shape", "1..4x3x64x64"):
        printed = dunnock.call(
            "--use_gpu", "False", f"--merged_model={model}", "--input_size", 12288
        )
        assert steps(printed) == MERGED_STEPS
        with pytest.raises(Refused, match="--input_size 12288"):
            dunnock.call("--merged_model", model, "--input_size", 150528)
    configuration, records = unmerge(RESNET.read_bytes())
    model = write(dunnock.path(), {"config.bin": configuration}) / "config.bin"
    for weights in [], ["--predict_model", write(dunnock.path(), records)]:
        printed = dunnock.call("--input_size", 12288, "--predict_config", model, *weights)
        assert steps(printed) == [
            "init paddle",
            "read model config",
            "load model parameter",
            "forward time",
        ]
