"""Pictures in, boxes or classes out.

found = planish.vision.Detector("yolo11n.onnx")("street.jpg")
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from planish import _native
from planish._entry import Path, Source, build_options, open_source
from planish._errors import error
from planish._native import Engine, Network
from planish._options import count, integer
from planish._samples import image_options

__all__ = ["Classification", "Classifier", "Detections", "Detector", "read_image"]

# The path of a JPEG, PNG, BMP or PNM file, its bytes, or RGB pixels as uint8 [height, width, 3].
Image = Path | bytes | bytearray | memoryview | NDArray[np.uint8]
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Detections:
    """Best first."""

    # Left, top, right and bottom, in the pixels of the upright picture.
    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]
    # A class with no name has its number.
    labels: list[str]
    # Each of the picture's size; None unless the model segments.
    masks: NDArray[np.bool_] | None

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Classification:
    """Best first. The scores are probabilities."""

    classes: NDArray[np.int64]
    scores: NDArray[np.float32]
    labels: list[str]


def read_image(path: Path) -> NDArray[np.uint8]:
    """As upright RGB, laid on white where it is transparent."""
    pixels: NDArray[np.uint8] = _native.read_image(path)
    return pixels


class _Pipeline(Generic[Result]):
    _native: _native.Pipeline

    @property
    def network(self) -> Network:
        """The model with all that comes before and after it. It may be saved, and given as a source again."""
        return self._native.network()

    @property
    def engine(self) -> Engine:
        """The same, built."""
        return self._native.engine()

    @property
    def labels(self) -> list[str]:
        return self._native.labels()

    @overload
    def __call__(self, image: Image) -> Result: ...
    @overload
    def __call__(self, image: list[Image] | tuple[Image, ...]) -> list[Result]: ...
    def __call__(self, image: Image | list[Image] | tuple[Image, ...]) -> Result | list[Result]:
        if isinstance(image, list | tuple):
            return [self._run(_picture(each)) for each in image]
        return self._run(_picture(image))

    def _run(self, picture: object) -> Result:
        raise NotImplementedError


class Detector(_Pipeline[Detections]):
    _native: _native.Detector

    def __init__(
        self,
        source: Source | Network,
        confidence: float | None = None,
        iou: float | None = None,
        *,
        max_detections: int | None = None,
        family: str | None = None,
        **options: Any,
    ) -> None:
        """confidence: the score that a box must exceed; 0.25 by default.
        iou: a box that overlaps a better one of its class by more than this is dropped; 0.5 by default.
        max_detections: 300 by default.
        family: needed only where an error asks for it.
        options: `size`, `fit`, `mean`, `scale`, `bgr`, `labels`, `threads`, and those of `build`.
        """
        self._native = _native.Detector.open(
            _source(source),
            None if confidence is None else float(confidence),
            None if iou is None else float(iou),
            None if max_detections is None else integer(max_detections, "max_detections"),
            family or "",
            _model_options(**options),
        )

    def _run(self, picture: object) -> Detections:
        return Detections(*self._native.run(picture))


class Classifier(_Pipeline[Classification]):
    _native: _native.Classifier

    def __init__(self, source: Source | Network, top: int | None = None, **options: Any) -> None:
        """top: how many classes to give; 5 by default.
        options: as for `Detector`.
        """
        best = None if top is None else integer(top, "top")
        self._native = _native.Classifier.open(_source(source), best, _model_options(**options))

    def _run(self, picture: object) -> Classification:
        return Classification(*self._native.run(picture))


def _source(source: Source | Network) -> _native.Source:
    return open_source(source.serialize() if isinstance(source, Network | Engine) else source)


def _model_options(
    size: int | tuple[int, int] | None = None,
    fit: str | None = None,
    mean: float | Sequence[float] = (),
    scale: float | Sequence[float] = (),
    bgr: bool = False,
    labels: Sequence[str] = (),
    threads: int | None = None,
    **build: Any,
) -> _native.ModelOptions:
    if isinstance(labels, str) or not isinstance(labels, Sequence | np.ndarray):
        raise TypeError(f"labels are a list of names, not {type(labels).__name__}")
    return _native.ModelOptions.of(
        image_options(size, mean, scale, False, bgr),
        fit or "",
        list(labels),
        build_options(**build) if build else None,
        count(threads or 0, "threads"),
    )


def _picture(image: Image) -> object:
    if isinstance(image, str | os.PathLike):
        return image
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    pixels = np.ascontiguousarray(image)
    if pixels.dtype != np.uint8:
        given = f"{type(image).__name__} of {pixels.dtype}"
        raise error("invalid_input", f"a picture is a path, bytes or an array of uint8, not {given}")
    return pixels
