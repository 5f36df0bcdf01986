"""Published models, and the examples that use them."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, ZOO, assert_matches, zoo_arrays, zoo_source
from PIL import Image

from zoo.wheels import PYANNOTE, SKIMAGE, packaged

pytestmark = pytest.mark.large

SHAPES = {
    "ppocr_v4_rec": ["1x3x48x16..2048"],
    "ppocr_v4_det": ["1x3x32..1000x32..1000"],
    "silero_vad": ["1x576", "2x1x128"],
    "blazeface": [],
    "selfie_segmentation": [],
    "hand_landmark": [],
}


def convert(dunnock, name):
    return dunnock.convert(zoo_source(name), *(f"--shape={shape}" for shape in SHAPES[name]))


def sample(dunnock, package, member):
    (file := dunnock.path(Path(member).suffix)).write_bytes(packaged(package, member))
    return file


def example(name, *arguments):
    return subprocess.check_output([PROGRAM.parent / "examples" / name, *arguments], text=True)


@pytest.mark.parametrize("name", SHAPES)
def test_one_file_matches_both_cases(dunnock, name):
    converted = convert(dunnock, name)
    for case in [ZOO / name, ZOO / name / "alt"]:
        assert_matches(
            dunnock.run(converted, zoo_arrays(case, "input")), zoo_arrays(case, "expected")
        )


@pytest.mark.parametrize("cpu", ["host", "cortex-a7", "cortex-a53"])
def test_a_picture_of_a_line_is_read(dunnock, cpu):
    converted, picture = convert(dunnock, "ppocr_v4_rec"), dunnock.path(".png")
    [planes] = np.load(ZOO / "ppocr_v4_rec/input_0.npy")
    Image.fromarray(np.uint8((planes[::-1].transpose(1, 2, 0) + 1) * 127.5 + 0.5)).save(picture)
    assert (
        dunnock.on(cpu).call("run", converted, picture, "--threads", 2)
        == "Region-based segmentation\n"
    )


def test_the_page_example(dunnock):
    models = [convert(dunnock, name) for name in ["ppocr_v4_det", "ppocr_v4_rec"]]
    text = example("read_page", *models, sample(dunnock, SKIMAGE, "skimage/data/page.png"))
    assert text.startswith("Region-based segmentation\n")
    assert "markers of the coins" in text


def test_the_face_example(dunnock):
    photo, output = sample(dunnock, SKIMAGE, "skimage/data/astronaut.png"), dunnock.path(".png")
    [line] = example("faces", convert(dunnock, "blazeface"), photo, output).splitlines()
    left, top, right, bottom, _ = map(int, re.findall(r"\d+", line))
    assert 150 < left < 220 < right < 300
    assert 50 < top < 120 < bottom < 200
    assert Image.open(output).getpixel((left, top)) == (0, 255, 0)


def test_the_speech_example(dunnock):
    recording = sample(dunnock, PYANNOTE, "pyannote/audio/sample/sample.wav")
    text = example("speech", convert(dunnock, "silero_vad"), recording)
    # The talk starts after almost seven seconds, and lasts to the end at thirty.
    times = [float(time) for time in re.findall(r"\d+\.\d+", text)]
    assert 6.5 < times[0] < 7
    assert 29.5 < times[-1] < 30.6
