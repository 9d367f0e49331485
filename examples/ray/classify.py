"""Batch inference with Ray Data: the engine is built once, and each actor gets a copy of it by pickle."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import planish
import ray

DIGITS = Path(__file__).parents[1] / "digits"

Batch = dict[str, NDArray[Any]]


class Classifier:
    def __init__(self, engine: planish.Engine) -> None:
        # Ray gives an actor one core, though the process can see them all.
        self.context = engine.context(threads=1)

    def __call__(self, batch: Batch) -> Batch:
        probabilities = self.context.run({"images": batch["images"]})["probabilities"]
        return {"id": batch["id"], "digit": probabilities.argmax(axis=1)}


def sample_images(rows: int) -> Any:
    """Stands for a real source, such as `ray.data.read_parquet`. Row i shows the digit i % 10."""
    images = np.load(DIGITS / "images.npy")
    ids = ray.data.range(rows, override_num_blocks=20)
    return ids.map_batches(
        lambda batch: batch | {"images": images[batch["id"] % len(images)]}, batch_size=256
    )


def classify(images: Any, actors: int = 2, classifier: type[Classifier] = Classifier) -> Any:
    return images.map_batches(
        classifier,
        fn_constructor_args=[planish.build(DIGITS / "digits.onnx")],
        batch_size=256,
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=1,
    )


if __name__ == "__main__":
    # Two actors, and room for the tasks that read.
    ray.init(num_cpus=3, include_dashboard=False)
    digits = [row["digit"] for row in classify(sample_images(10_000)).iter_rows()]
    print("Rows of each digit:", np.bincount(digits))
