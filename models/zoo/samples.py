"""Real photos, text lines and speech, prepared as model inputs."""

from __future__ import annotations

import io
import wave
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from zoo.model import Array
from zoo.wheels import PYANNOTE, SKIMAGE, packaged

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
IMAGENET_STEPS = (
    "RGB, shorter side to 256 (bicubic), centre crop 224, /255, "
    f"mean {IMAGENET_MEAN}, std {IMAGENET_STD}, NCHW; chelsea.png, alt coffee.png"
)
CALIBRATION_PHOTOS = (
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "ihc.png",
    "motorcycle_left.png",
    "rocket.jpg",
)


def photo(name: str) -> Image.Image:
    """Return one of scikit-image's sample pictures as RGB."""
    data = packaged(SKIMAGE, f"skimage/data/{name}")
    return Image.open(io.BytesIO(data)).convert("RGB")


def nhwc(image: Image.Image, width: int, height: int) -> Array:
    """Resize to a batch of one, channels last, in 0..1."""
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized, dtype=np.float32)[None] / 255


def nchw(
    pixels: Array,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Array:
    """Normalise a channels-last batch and make it channels-first."""
    normalised = (pixels - np.array(mean)) / np.array(std)
    return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2), dtype=np.float32)


def imagenet(image: Image.Image) -> Array:
    """Apply the usual ImageNet evaluation transform."""
    scale = 256 / min(image.size)
    width, height = round(image.width * scale), round(image.height * scale)
    left, top = (width - 224) // 2, (height - 224) // 2
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    return nchw(nhwc(resized.crop((left, top, left + 224, top + 224)), 224, 224))


def calibration_crops(per_photo: int = 4) -> Iterator[Image.Image]:
    """Yield seeded random square crops of the calibration photos."""
    rng = np.random.default_rng(0)
    for image in map(photo, CALIBRATION_PHOTOS):
        for _ in range(per_photo):
            side = int(min(image.size) * rng.uniform(0.6, 1.0))
            left, top = (int(rng.integers(edge - side + 1)) for edge in image.size)
            yield image.crop((left, top, left + side, top + side))


def text_lines(height: int) -> tuple[Array, Array]:
    """Return two lines of a scanned page, of different widths, BGR in -1..1."""
    page = photo("page.png")

    def line(box: tuple[int, int, int, int]) -> Array:
        crop = page.crop(box)
        pixels = nhwc(crop, round(crop.width * height / crop.height), height)
        return nchw(pixels[..., ::-1], [0.5] * 3, [0.5] * 3)

    return line((2, 8, 296, 36)), line((2, 46, 382, 67))


def speech() -> Array:
    """Return 30 s of a recorded conversation: 16 kHz, mono, in -1..1."""
    data = packaged(PYANNOTE, "pyannote/audio/sample/sample.wav")
    with wave.open(io.BytesIO(data)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), dtype="<i2")
    return samples.astype(np.float32) / 32768
