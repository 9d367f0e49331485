"""Photographs and prose, for work whose result depends on the data being real.

Each function gives samples to calibrate on, and others from different sources.
"""

import re
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

from bench.zoo.model import Tensors
from bench.zoo.text import BERT_END, BERT_START

IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
IMAGENET_SCALE = np.array([58.395, 57.12, 57.375], np.float32)
SIDE = 224


def ultralytics_assets() -> Path:
    return Path(str(distribution("ultralytics-opencv-headless").locate_file("ultralytics/assets")))


def views(photographs: Sequence[Any], count: int) -> list[Tensors]:
    """Random squares, each of half the photograph's side or more."""
    from PIL import Image

    rng = np.random.default_rng(0)
    samples = []
    for index in range(count):
        # In twos, so that every photograph is in both of the halves that a search makes.
        pixels = photographs[index // 2 % len(photographs)]
        side = int(min(pixels.shape[:2]) * rng.uniform(0.5, 1))
        top, left = (rng.integers(size - side + 1) for size in pixels.shape[:2])
        square = Image.fromarray(pixels[top : top + side, left : left + side])
        image = np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        normalised = (image - IMAGENET_MEAN) / IMAGENET_SCALE
        samples.append({"images": np.ascontiguousarray(normalised.transpose(2, 0, 1)[None])})
    return samples


def photographs(count: int) -> tuple[list[Tensors], list[Tensors]]:
    """Those that scikit-image, scikit-learn and Ultralytics ship."""
    from PIL import Image
    from skimage import data
    from sklearn.datasets import load_sample_images

    china, flower = load_sample_images().images
    bus, players = (np.asarray(Image.open(ultralytics_assets() / name)) for name in ("bus.jpg", "zidane.jpg"))
    camera, coins = (np.dstack([grey] * 3) for grey in (data.camera(), data.coins()))
    seen = [data.astronaut(), data.coffee(), data.stereo_motorcycle()[0], flower, players, camera]
    return views(seen, count), views([data.chelsea(), data.rocket(), china, bus, coins], count)


def passages(count: int, tokens: int = 128) -> tuple[list[Tensors], list[Tensors]]:
    """From Python's language reference, in the vocabulary of BERT and MiniLM."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("google-bert/bert-base-uncased", "tokenizer.json"))
    paragraphs = dict.fromkeys(part for topic in topics.values() for part in topic.split("\n\n"))
    prose = " ".join(part for part in paragraphs if re.fullmatch(r"[A-Z].{100,}\.", part, re.DOTALL))
    words = tokenizer.encode(prose, add_special_tokens=False).ids
    samples = []
    for start in np.linspace(0, len(words) - tokens, 2 * count, dtype=int):
        ids = np.array([[BERT_START, *words[start : start + tokens - 2], BERT_END]])
        samples.append(
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        )
    return samples[:count], samples[count:]
