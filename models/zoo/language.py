"""The models of a voice assistant, as they are published."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from zoo.audio import PIPER_VOICE
from zoo.model import Array, Case, Model, UnavailableError
from zoo.reference import onnx_runner

# "turn on the kitchen light and set a timer for ten minutes", in BERT's vocabulary.
WORDS = [101, 2735, 2006, 1996, 3829, 2422, 1998, 2275, 1037, 25309, 2005, 2702, 2781, 102]


# "The light is on", as the phonemes of the Piper voice.
PHONEMES = [41, 59, 3, 24, 120, 14, 74, 32, 3, 74, 38, 3, 120, 54, 26, 8, 3]
WHISPER = "Xenova/whisper-tiny"
# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def published(out: Path, repository: str, file: str, outputs: int | None = 1) -> Path:
    """Fetch an ONNX file from Hugging Face, and keep only its first outputs."""
    from huggingface_hub import hf_hub_download

    try:
        model = onnx.load(hf_hub_download(repository, file))
    except OSError as error:
        raise UnavailableError(f"no {repository}: {error}") from error
    del model.graph.output[outputs or len(model.graph.output) :]
    onnx.save(model, out / "model.onnx")
    return out / "model.onnx"


def minilm(out: Path, file: str) -> Model:
    """Take the sentence encoder all-MiniLM-L6-v2."""
    repository = "Xenova/all-MiniLM-L6-v2"
    words = np.array([WORDS], np.int64)
    case = [words, np.ones_like(words), np.zeros_like(words)]
    path = published(out, repository, f"onnx/{file}")
    return Model(path, repository, "Apache-2.0", True, "tokens", case)


def minilm_q4(out: Path) -> Model:
    """Round its matrices to 4 bits, in blocks of 32, with ONNX Runtime's quantiser."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = minilm(out, "model.onnx")
    quantiser = MatMulNBitsQuantizer(onnx.load(model.path), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, model.path)
    return model


def kokoro(out: Path) -> Model:
    """Take the voice Kokoro. Noise stands in for its style."""
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    style = np.random.default_rng(2).normal(0, 0.1, (1, 256)).astype(np.float32)
    case = [np.array([[0, 81, 83, 16, 54, 43, 62, 0]]), style, np.ones(1, np.float32)]
    path = published(out, repository, "onnx/model.onnx")
    extra = {"flags": ["--limit=1000"]}
    return Model(path, repository, "Apache-2.0", True, "phonemes", case, extra=extra)


def whisper_encoder(out: Path, file: str) -> Model:
    """Take Whisper tiny's encoder. Noise stands in for its spectrogram."""
    path = published(out, WHISPER, f"onnx/{file}")
    noise = np.random.default_rng(1).normal(0, 0.3, (1, 80, 3000)).astype(np.float32)
    return Model(path, WHISPER, "Apache-2.0", True, "log-mel, 30 seconds", [noise])


def likeliest(logits: Array) -> Array:
    """Return the token that follows, as a decoder's input."""
    return np.array([[logits[0, -1].argmax()]])


def whisper_decoder(out: Path) -> Model:
    """Take Whisper tiny's merged decoder, at its second step."""
    encoder = whisper_encoder(out, "encoder_model.onnx")
    [heard] = onnx_runner(encoder.path)[0](encoder.case)
    path = published(out, WHISPER, "onnx/decoder_model_merged.onnx", outputs=None)
    empty = [np.zeros((1, 6, 0, 64), np.float32)] * 16
    first = [np.array([WHISPER_PROMPT]), heard, *empty, np.array([False])]
    logits, *present = onnx_runner(path)[0](first)
    case = [likeliest(logits), heard, *present[:16], np.array([True])]
    return Model(path, WHISPER, "Apache-2.0", True, "tokens", case, alt=first)


def piper(out: Path) -> Model:
    """Take a Piper voice. Its noise is scaled to zero, so that its output is fixed."""
    path = published(out, *PIPER_VOICE)
    ids = [1, 0, *(part for phoneme in PHONEMES * 3 for part in (phoneme, 0)), 2]
    case: Case = [np.array([ids]), np.array([len(ids)]), np.array([0, 1, 0], np.float32)]
    extra = {"flags": ["--limit=1000"]}
    return Model(path, "rhasspy/piper-voices", "MIT", True, "phonemes", case, extra=extra)


def smollm2(out: Path, precision: str) -> Model:
    """Export SmolLM2 with ONNX Runtime's model builder, and take the token after a prompt of 16."""
    from huggingface_hub import hf_hub_download

    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    files = [hf_hub_download(SMOLLM2, name) for name in [*names, "model.safetensors"]]
    with tempfile.TemporaryDirectory() as work:
        flags = ["-i", str(Path(files[0]).parent), "-o", work, "-c", f"{work}/cache", "-e", "cpu"]
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", precision]
        if (done := subprocess.run([*command, *flags], capture_output=True, text=True)).returncode:
            raise UnavailableError(f"the model builder failed: {done.stderr[-500:]}")
        onnx.save(onnx.load(f"{work}/model.onnx"), path := out / "model.onnx")
    empty = [np.zeros((1, 3, 0, 64), np.float32)] * 60
    first: Case = [np.arange(100, 116)[None], np.ones((1, 16), np.int64), *empty]
    logits, *present = onnx_runner(path)[0](first)
    case = [likeliest(logits), np.ones((1, 17), np.int64), *present]
    return Model(path, SMOLLM2, "Apache-2.0", True, "tokens", case, alt=first)
