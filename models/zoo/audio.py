"""Speech models: the Silero voice detectors and a streaming wake word."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from zoo.model import Array, Model, UnavailableError
from zoo.reference import onnx_runner, tflite_runner
from zoo.samples import speech
from zoo.wheels import unpack

# Its repository on Hugging Face, and its file there.
PIPER_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def speech_frames(start: float, count: int) -> Array:
    """Cut speech into Silero's frames: 512 new samples after 64 of context."""
    windows = np.lib.stride_tricks.sliding_window_view(speech(), 576)
    return windows[int(start * 16000) :: 512][:count].copy()


def silero_vad(out: Path) -> Model:
    """Take the Silero voice detector as most users run it: one frame a call."""
    path, source = unpack(out, "silero-vad==6.3", "silero_vad/data/silero_vad.onnx")
    rate = np.array(16000, dtype=np.int64)
    zeros = np.zeros((2, 1, 128), dtype=np.float32)
    state, run = zeros, onnx_runner(path)[0]
    *earlier, last = speech_frames(11.0, 10)
    for frame in earlier:
        state = run([frame[None], state, rate])[1]
    return Model(
        path,
        source,
        "MIT",
        True,
        "16 kHz, -1..1, 64 + 512 samples; speech with a warm state, alt silence",
        [last[None], state, rate],
        [speech_frames(0.5, 1), zeros, rate],
        describe=lambda outputs: f"speech probability {outputs[0].item():.2f}",
    )


def silero_vad_sequence(out: Path) -> Model:
    """Take the Silero voice detector that runs an LSTM over many frames."""
    member = "silero_vad/data/silero_vad_16k_sequence.onnx"
    zeros = np.zeros((1, 1, 128), dtype=np.float32)
    return Model(
        *unpack(out, "silero-vad==6.3", member),
        "MIT",
        True,
        "16 kHz, -1..1, frames of 64 + 512 samples, zero state",
        [speech_frames(5.0, 125), zeros, zeros],
        [speech_frames(11.0, 31), zeros, zeros],
        describe=lambda outputs: f"{(outputs[0] > 0.5).mean():.0%} of frames are speech",
    )


def spoken(phonemes: str) -> Array:
    """Say IPA `phonemes` with a Piper voice, without noise: 16 kHz, in -1..1."""
    from huggingface_hub import hf_hub_download

    repository, stem = PIPER_VOICE
    try:
        voice, settings = (
            Path(hf_hub_download(repository, name)) for name in (stem, f"{stem}.json")
        )
    except OSError as error:
        raise UnavailableError(f"no {repository}: {error}") from error
    config = json.loads(settings.read_text(encoding="utf-8"))
    ids = [config["phoneme_id_map"][s][0] for s in "_".join(f"^{phonemes}$")]
    scales = np.array([0, 1, 0], dtype=np.float32)
    sound = onnx_runner(voice)[0]([np.array([ids]), np.array([len(ids)]), scales])[0]
    instants = np.arange(0, sound.size, config["audio"]["sample_rate"] / 16000)
    return np.asarray(np.interp(instants, np.arange(sound.size), sound.ravel()))


def wake_word_int8(out: Path) -> Model:
    """Take microWakeWord's "Alexa": int8, streaming, with its state in variables."""
    from pymicro_features import MicroFrontend

    member = "pymicro_wakeword/models/alexa.tflite"
    path, source = unpack(out, "pymicro-wakeword==2.5.0", member)
    word = spoken("\u0250l\u02c8\u025bks\u0259.")
    pause = np.zeros(8000)
    sound = np.concatenate([speech()[176000:208000], pause, word, pause, pause])
    samples = (sound.clip(-1, 1) * 32767).astype("<i2")
    frontend, frames, position = MicroFrontend(), [], 0
    while position + 160 <= len(samples):
        result = frontend.process_samples(samples[position : position + 160].tobytes())
        position += result.samples_read
        if result.features:
            frames.append(result.features)
    scale, zero = tflite_runner(path)[1]["inputs"][0]["scale_and_zero_point"]
    features = np.array(frames[: len(frames) // 3 * 3]).reshape(-1, 1, 3, 40)
    steps = np.round(features / scale + zero).clip(-128, 127).astype(np.int8)
    return Model(
        path,
        source,
        "Apache-2.0",
        True,
        "16 kHz, TFLite Micro audio frontend, 3 frames of 40 a call, int8; talk and "
        "then the wake word. One call alone gives 0, so test with stream/",
        [steps[0]],
        stream=[steps],
        describe=lambda outputs: f"peak {outputs[0].max()} of 255",
    )
