"""Puts these classes in onnxruntime's place."""

import importlib.machinery
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from planish.ort import _errors, _model, _options, _providers, _session, _values
from planish.ort._runtimes import real_onnxruntime

# The release whose interface this follows.
VERSION = "1.32.0"

_REPLACEMENTS: tuple[Any, ...] = (
    _session.InferenceSession,
    _options.SessionOptions,
    _options.RunOptions,
    _options.GraphOptimizationLevel,
    _options.ExecutionMode,
    _options.ExecutionOrder,
    _values.OrtValue,
    _values.IOBinding,
    _model.NodeArg,
    _model.ModelMetadata,
    _providers.get_available_providers,
    _providers.get_device,
)
# None of them can change a result.
_IGNORED_FUNCTIONS = (
    "disable_telemetry_events",
    "enable_telemetry_events",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
)
_SUBMODULES = (
    "capi",
    "capi._pybind_state",
    "capi.onnxruntime_inference_collection",
    "capi.onnxruntime_pybind11_state",
)


class _Distribution(importlib.metadata.Distribution):
    """Libraries ask importlib.metadata whether onnxruntime is there, and which release."""

    def read_text(self, filename: str) -> str | None:
        return {"METADATA": f"Name: onnxruntime\nVersion: {VERSION}\n", "top_level.txt": "onnxruntime\n"}.get(
            filename
        )

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path

    def find_spec(self, *arguments: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator["_Distribution"]:
        if getattr(context, "name", None) in (None, "onnxruntime"):
            yield self


def _new_module(name: str) -> ModuleType:
    module = sys.modules[name] = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None, is_package=True)
    )
    parent, _, own_name = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own_name, module)
    return module


def _stand_in() -> None:
    names = {item.__name__: item for item in (*_REPLACEMENTS, *_errors.STATUSES)}
    names |= dict.fromkeys(_IGNORED_FUNCTIONS, lambda *arguments, **options: None)
    names |= {"__version__": VERSION, "get_all_providers": lambda: [_providers.CUDA, _providers.CPU]}
    for name in ("onnxruntime", *(f"onnxruntime.{name}" for name in _SUBMODULES)):
        vars(_new_module(name)).update(names)
    sys.meta_path.append(_Distribution())


def install() -> None:
    """From now on, `import onnxruntime` gives Planish's session, whether or not onnxruntime is installed.

    Call it before the imports that take names from it. Its other parts, such as its quantiser, stay its own.
    """
    if real_onnxruntime() is not None:
        vars(sys.modules["onnxruntime"]).update({item.__name__: item for item in _REPLACEMENTS})
    elif sys.modules.get("onnxruntime") is None:
        _stand_in()
