"""What the zoo knows about a model, and where it keeps the file."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Tensors = dict[str, Any]

# The largest error allowed, as a fraction of the largest value of the output.
TOLERANCE = 1e-4
# Deep networks with random weights amplify rounding.
UNTRAINED_TOLERANCE = 1e-3

REPOSITORY = Path(__file__).resolve().parents[2]


class ModelUnavailableError(Exception):
    """The model is one that the zoo cannot make, and it has not been supplied."""


def cached_path(name: str) -> Path:
    cache = os.environ.get("PLANISH_CACHE") or Path.home() / ".cache" / "planish"
    return Path(cache).absolute() / "models" / f"{name}.onnx"


@dataclass(frozen=True)
class Model:
    name: str
    # Takes a random generator, and sizes such as `batch` by keyword.
    make_inputs: Callable[..., Tensors]
    # The sizes that tests run through one engine.
    cases: Sequence[Mapping[str, int]]
    tolerance: float = TOLERANCE
    # If so, a runtime may be twice as far as ONNX Runtime is from a run that sums in double.
    amplifies_rounding: bool = False
    # The fp32 model that it was quantised from. That sets the bound on its errors, in place of `tolerance`.
    original: "Model | None" = None

    def inputs(self, seed: int = 0, **sizes: int) -> Tensors:
        return self.make_inputs(np.random.default_rng(seed), **sizes)

    def path(self) -> Path:
        """The ONNX file, made first if the cache lacks it."""
        path = cached_path(self.name)
        if not path.exists():
            command = [sys.executable, "-m", "bench.zoo.export", self.name]
            subprocess.run(command, cwd=REPOSITORY, stdout=sys.__stderr__, check=True)
        return path


def normal(rng: np.random.Generator, *shape: int) -> Any:
    return rng.standard_normal(shape, dtype=np.float32)


def batches(*sizes: int) -> list[dict[str, int]]:
    return [{"batch": size} for size in sizes]
