"""The functions that take a source."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from planish import _logging, _native
from planish._errors import Diagnostic, error
from planish._native import Engine, Network
from planish._options import integer
from planish._precision import Metric
from planish._samples import Samples, repeatable, sample_image_options
from planish._types import ModelInfo


class Stream(Protocol):
    def read(self) -> bytes: ...


class Message(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview | Stream | Message
Shape = Sequence[int]
# Takes the stage, and how far the work has come, from 0 to 1. What it raises stops the work.
ProgressCallback = Callable[[str, float], object]

DEFAULT_WORKSPACE = 4 << 30


def inspect(source: Source, *, dims: Mapping[str, int] | None = None) -> ModelInfo:
    """Describes a model or an engine without building it or reading its weights."""
    return _native.inspect(open_source(source), _dims(dims))


def parse(source: Source, *, data_folder: Path | None = None) -> Network:
    """Reads a model, or the model inside an engine.

    External data is looked for in `data_folder`, or else beside the model's file.
    """
    return _native.parse(open_source(source, data_folder))


def export_nnef(
    source: Source | Network,
    path: Path | None,
    batch: int | None = None,
    dialect: str = "tract",
    *,
    dims: Mapping[str, int] | None = None,
    overwrite: bool = True,
) -> bytes | None:
    """Writes NNEF as a .tar, a .tgz or else a folder; with no path, gives the bytes of a tar.

    batch: for dimension 0 of every input that leaves it open; by default, the symbol N.
    dialect: "tract", or "khronos" for the strict standard, which needs every size.
    """
    if dialect not in ("tract", "khronos"):
        raise error("invalid_option", f'the dialect is "tract" or "khronos", not {dialect!r}')
    network = source if isinstance(source, Network) else parse(source)
    size = None if batch is None else integer(batch, "the batch")
    return _native.write_nnef(network, path, size, dialect == "khronos", _dims(dims), bool(overwrite))


def wrap_engine(
    model: Source,
    engine_bytes: bytes | bytearray | memoryview,
    provider: str,
    *,
    dims: Mapping[str, int] | None = None,
) -> bytes:
    """An EPContext model with the interface of `model`, round an engine that something else built.

    provider: the one that can run it in ONNX Runtime, such as "TensorrtExecutionProvider".
    """
    if not isinstance(engine_bytes, bytes | bytearray | memoryview):
        raise TypeError(f"the engine is given as bytes, not {type(engine_bytes).__name__}")
    return _native.wrap_engine(open_source(model), bytes(engine_bytes), provider, _dims(dims))


def wrap_profiled(
    model: Source, folder: Path, profile: Path, *, dims: Mapping[str, int] | None = None
) -> bytes:
    """An EPContext model round the engine that ONNX Runtime's TensorRT provider left in its cache folder.

    profile: the file that `end_profiling` names. It must show the whole model as one TensorRT partition.
    """
    return _native.wrap_profiled(open_source(model), folder, profile, _dims(dims))


def build(
    source: Source | Network,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Shape | Sequence[Shape]] | None = None,
    precision: str = "fp32",
    keep_fp32: str | Sequence[str] = (),
    tune: bool = False,
    backend: str | Sequence[str] = "cpu",
    workspace: int = DEFAULT_WORKSPACE,
    optimize: bool = True,
    disable: str | Sequence[str] = (),
    targets: str | Sequence[str] | None = None,
    cache: Path | None = None,
    data_folder: Path | None = None,
    progress: ProgressCallback | None = None,
    layers: Mapping[str, str] | None = None,
    samples: Samples | None = None,
    max_error: float | None = None,
    metric: Metric | None = None,
    size: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] = (),
    scale: float | Sequence[float] = (),
    crop: bool = False,
    bgr: bool = False,
) -> Engine:
    """Compiles a model.

    dims: sizes for symbolic dimensions.
    shapes: for an input, one shape that fixes it; or its smallest, usual and largest, which guide the build.
    precision: "fp32"; "int16" or "bf16" for faster GEMMs; or "fp16" for weights of half size.
    keep_fp32: names of nodes that stay in fp32 whatever else is asked for, or patterns such as "/head/*".
    tune: lets a GPU backend time its algorithms, and store the quickest.
    backend: one name, which is required; or a list in order of fallback.
    workspace: the cap on a context's working memory, in bytes.
    optimize: if false, no rewrites, and reference kernels only.
    disable: names from `optimizations()` to switch off.
    targets: what to compile for, such as ["avx2", "neon"]; by default, this machine.
    cache: a folder of engines, keyed by content, options, target and release.
    layers: a format for each of these nodes, in place of the precision.
    samples, max_error: search for the fastest engine whose error is within this fraction. Samples are input
        dicts, or the path of a folder of .npy, .npz or image files. See `Engine.precision_report`.
    metric: scores one sample, given its outputs and those in fp32, in place of the default measure of error.
    size, mean, scale, crop, bgr: for image files. A pixel, from 0 to 255, becomes (pixel - mean) / scale.
    """
    options = build_options(
        dims,
        shapes,
        precision,
        backend,
        workspace,
        optimize,
        disable,
        targets,
        cache,
        keep_fp32,
        tune,
        layers,
    )
    images = sample_image_options(samples, size, mean, scale, crop, bgr)
    if samples is None and max_error is None and metric is None:
        return _native.build(open_model(source, data_folder), options, progress)
    if samples is None or max_error is None:
        raise error("invalid_option", "a search needs both samples and max_error")
    network = source if isinstance(source, Network) else parse(source, data_folder=data_folder)
    return _native.build_within_budget(
        network, repeatable(samples), images, options, float(max_error), metric, progress
    )


def check(source: Source | Network, *, data_folder: Path | None = None, **options: Any) -> list[Diagnostic]:
    """Everything that would stop `build` with these options, all at once; empty if nothing would."""
    return _native.check(open_model(source, data_folder), build_options(**options))


def load(
    source: Source,
    *,
    mmap: bool = False,
    rebuild: bool = True,
    use_compiled: bool = True,
    progress: ProgressCallback | None = None,
) -> Engine:
    """Opens an engine. A model is built with the default options.

    mmap: use the weights where they lie in the file, which must then be replaced only by a rename.
    rebuild: whether an engine from another machine or release may be compiled again from the model inside it.
    use_compiled: if false, the model inside is built afresh. Do so for a file that is not trusted.
    """
    return _native.load(open_source(source), mmap, rebuild, use_compiled, progress)


def load_plugin(path: Path) -> None:
    """Adds the operators of a shared library, for the life of the process. The library's code is trusted."""
    _native.load_plugin(path)


def open_source(source: Source, data_folder: Path | None = None) -> _native.Source:
    _logging.follow_level()
    if isinstance(source, str | os.PathLike):
        opened = _native.Source.from_path(source)
    else:
        opened = _native.Source.from_bytes(_content(source))
    return opened if data_folder is None else opened.with_data_folder(data_folder)


def open_model(source: Source | Network, data_folder: Path | None = None) -> _native.Source | Network:
    _logging.follow_level()
    return source if isinstance(source, Network) else open_source(source, data_folder)


def build_options(
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Shape | Sequence[Shape]] | None = None,
    precision: str = "fp32",
    backend: str | Sequence[str] = "cpu",
    workspace: int = DEFAULT_WORKSPACE,
    optimize: bool = True,
    disable: str | Sequence[str] = (),
    targets: str | Sequence[str] | None = None,
    cache: Path | None = None,
    keep_fp32: str | Sequence[str] = (),
    tune: bool = False,
    layers: Mapping[str, str] | None = None,
) -> _native.BuildOptions:
    if integer(workspace, "the workspace, in bytes,") < 0:
        raise error("invalid_option", f"the workspace is a number of bytes, not {workspace}")
    options = _native.BuildOptions(
        _dims(dims),
        {name: _shapes(name, given) for name, given in (shapes or {}).items()},
        precision,
        _names(backend),
        operator.index(workspace),
        bool(optimize),
        _names(disable or ()),
        _names(targets or ()),
        cache or "",
        _names(keep_fp32 or ()),
        bool(tune),
    )
    for name, layer_format in (layers or {}).items():
        options.set_format(name, layer_format)
    return options


def _content(source: object) -> bytes:
    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    elif hasattr(source, "read"):
        source = source.read()
    if not isinstance(source, bytes | bytearray | memoryview):
        raise TypeError(f"a source is a path, bytes or a binary stream, not {type(source).__name__}")
    return bytes(source)


def _dims(dims: Mapping[str, int] | None) -> dict[str, int]:
    return {name: integer(size, f'the size of "{name}"') for name, size in (dims or {}).items()}


def _shapes(name: str, given: Any) -> list[list[int]]:
    is_one_shape = not any(hasattr(item, "__len__") for item in given)
    what = f'each size in the shapes for "{name}"'
    return [[integer(size, what) for size in shape] for shape in ([given] if is_one_shape else given)]


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
