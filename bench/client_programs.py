"""Ordinary uses of packages that call onnxruntime. Nothing here knows of Planish.

Usage: client_programs.py NAME FILE. The file gets a pickle of the result, and the seconds of one call.
"""

import pickle
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SENTENCES = [
    "The ferry lies in dry dock until the thaw.",
    "Post and groceries reach the island by a small aeroplane, if the wind allows it.",
    "The school closes early.",
    "Its crew scrape the hull, replace the worn bearings and repaint every one of the cabins.",
]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SECONDS = 2

Call = Callable[[], Any]


def minilm_folder() -> str:
    from huggingface_hub import snapshot_download

    return str(
        snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "*.txt", "onnx/model.onnx"])
    )


def rapidocr() -> Call:
    from rapidocr import RapidOCR
    from skimage import data

    reader, page = RapidOCR(), np.dstack([data.page()] * 3)
    return lambda: reader(page).txts


def magika() -> Call:
    from magika import Magika

    model, files = Magika(), [Path(module.__file__ or "").read_bytes() for module in (pickle, statistics, np)]
    return lambda: [model.identify_bytes(content).score for content in files]


def piper() -> Call:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    )
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: np.concatenate(
        [part.audio_float_array for part in voice.synthesize(SENTENCES[1], without_noise)]
    )


def faster_whisper_vad() -> Call:
    from faster_whisper.vad import get_speech_timestamps

    silence = np.zeros(48000, np.float32)
    audio = np.concatenate([silence, piper()(), silence] * 3)
    return lambda: [(span["start"], span["end"]) for span in get_speech_timestamps(audio)]


def fastembed() -> Call:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model.onnx")
    model = TextEmbedding(name, specific_model_path=minilm_folder())
    return lambda: list(model.embed(SENTENCES * 4))


def optimum() -> Call:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(
        minilm_folder(), subfolder="onnx", file_name="model.onnx"
    )
    inputs = AutoTokenizer.from_pretrained(minilm_folder())(SENTENCES * 4, padding=True, return_tensors="pt")
    return lambda: model(**inputs).last_hidden_state.numpy()


PROGRAMS = {each.__name__: each for each in (rapidocr, magika, faster_whisper_vad, piper, fastembed, optimum)}


def main(name: str, path: str) -> None:
    call = PROGRAMS[name]()
    result, times = call(), list[float]()
    while sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    Path(path).write_bytes(pickle.dumps((result, statistics.median(times))))


if __name__ == "__main__":
    main(*sys.argv[1:])
