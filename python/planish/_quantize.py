"""Calibration to int8."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planish import _native
from planish._entry import Path, ProgressCallback, Source, _dims, _names, parse
from planish._errors import error
from planish._native import Network
from planish._options import integer
from planish._precision import Metric, PrecisionReport, SampleError
from planish._samples import Samples, repeatable, sample_image_options


@dataclass(frozen=True)
class LayerError:
    """The error at the worst output when this layer alone is quantised."""

    name: str
    op: str
    error: float


@dataclass(frozen=True)
class Quantization:
    """A quantised model, and what it has lost."""

    network: Network
    # The root mean square of the samples' errors for floats, and otherwise their mean.
    outputs: dict[str, float]
    # The worst first.
    layers: list[LayerError]
    # Each output's worst sample.
    worst: dict[str, SampleError]
    # Outlying samples, which took no part in the ranges or the errors.
    left_out: list[str]
    # With `max_error`; `layers` is then empty.
    precision_report: PrecisionReport | None = None


def quantize(
    source: Source | Network,
    samples: Samples,
    path: Path | None = None,
    *,
    max_error: float | None = None,
    metric: Metric | None = None,
    method: str = "minmax",
    percentile: float | None = None,
    exclude: str | Sequence[str] = (),
    reduce_range: bool = False,
    layer_samples: int = 4,
    allow_error: float = 0.5,
    keep_outliers: bool = False,
    size: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] = (),
    scale: float | Sequence[float] = (),
    crop: bool = False,
    bgr: bool = False,
    dims: Mapping[str, int] | None = None,
    threads: int | None = None,
    overwrite: bool = True,
    progress: ProgressCallback | None = None,
) -> Quantization:
    """Calibrates a float32 model, and writes it to `path` as int8 QDQ ONNX.

    samples: input dicts, or the path of a folder of .npy, .npz or image files; each is one run.
    max_error, metric: search for the layers and ranges that are fastest within this error, as `build` does.
    method: "minmax", "percentile" (99.999 by default), "entropy" or "mse".
    exclude: names of nodes that stay in float32, or patterns such as "/head/*".
    reduce_range: 7-bit weights, for runtimes whose sums saturate on x86 without VNNI.
    layer_samples: how many of the samples measure each layer's error.
    allow_error: the largest error that an output may have; above it, this raises and writes nothing.
    keep_outliers: calibrates even on a few samples whose ranges are so wide that they spoil the others.
    size, mean, scale, crop, bgr: for image files. A pixel, from 0 to 255, becomes (pixel - mean) / scale.
    """
    if percentile is not None and method != "percentile":
        raise error("invalid_option", 'a percentile needs method="percentile"')
    if min(integer(layer_samples, "layer_samples"), integer(threads or 0, "threads")) < 0:
        raise error("invalid_option", "layer_samples and threads cannot be negative")
    options = _native.QuantizeOptions(
        method,
        99.999 if percentile is None else percentile,
        _names(exclude),
        bool(reduce_range),
        layer_samples,
        _dims(dims),
        threads or 0,
    )
    options.allow_error = float(allow_error)
    options.keep_outliers = bool(keep_outliers)
    options.max_error = None if max_error is None else float(max_error)
    images = sample_image_options(samples, size, mean, scale, crop, bgr)
    network = source if isinstance(source, Network) else parse(source)
    result = _native.quantize(network, repeatable(samples), images, options, metric, progress)
    if path is not None:
        result.network.save(path, overwrite=overwrite)
    return result
