"""scikit-learn classifiers of 8x8 digits, which use the ai.onnx.ml operators."""

import numpy as np

from bench.zoo.model import Model, Tensors, batches

PIXELS = 64
FULL_INK = 16


def pixel_rows(rng: np.random.Generator, batch: int = 1) -> Tensors:
    """Whole numbers, about half of them blank, as in the training data."""
    ink = rng.integers(-FULL_INK, FULL_INK, size=(batch, PIXELS), endpoint=True)
    return {"pixels": np.maximum(ink, 0).astype(np.float32)}


MODELS = [
    Model("sklearn-pipeline", pixel_rows, batches(1, 7, 200)),
    Model("random-forest", pixel_rows, batches(1, 7, 200)),
    # Without ZipMap, whose Python dicts would take longer than the trees.
    Model("random-forest-tensors", pixel_rows, batches(1, 1000)),
]
