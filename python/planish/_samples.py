"""Sample inputs, as `quantize` and `build` take them."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from planish import _native
from planish._errors import error
from planish._options import integer

Samples = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def repeatable(samples: Samples) -> str | Sequence[Mapping[str, Any]]:
    if isinstance(samples, str | os.PathLike):
        return os.fspath(samples)
    if isinstance(samples, Mapping):
        raise TypeError("samples are an iterable of dicts, not one dict")
    # A generator may fill the same arrays again for its next sample.
    return samples if isinstance(samples, Sequence) else [copy.deepcopy(sample) for sample in samples]


def sample_image_options(
    samples: Samples | None,
    size: int | tuple[int, int] | None,
    mean: float | Sequence[float],
    scale: float | Sequence[float],
    crop: bool,
    bgr: bool,
) -> _native.ImageOptions:
    has_any = size is not None or np.size(mean) or np.size(scale) or crop or bgr
    if has_any and not isinstance(samples, str | os.PathLike):
        raise error(
            "invalid_option",
            "size, mean, scale, crop and bgr apply only to image files; an array is used as it is",
        )
    return image_options(size, mean, scale, crop, bgr)


def image_options(
    size: int | tuple[int, int] | None,
    mean: float | Sequence[float],
    scale: float | Sequence[float],
    crop: bool,
    bgr: bool,
) -> _native.ImageOptions:
    height, width = (integer(each, "the size") for each in np.broadcast_to(0 if size is None else size, 2))
    return _native.ImageOptions(height, width, _numbers(mean), _numbers(scale), bool(crop), bool(bgr))


def _numbers(given: float | Sequence[float]) -> list[float]:
    return [float(number) for number in np.ravel(given)]
