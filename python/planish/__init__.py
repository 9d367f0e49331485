"""Planish compiles ONNX models into engines and runs them.

engine = planish.build("model.onnx")
outputs = engine.run({"x": array})
"""

import importlib
from types import ModuleType

from planish._entry import (
    build,
    check,
    export_nnef,
    inspect,
    load,
    load_plugin,
    parse,
    wrap_engine,
    wrap_profiled,
)
from planish._errors import Diagnostic, Error
from planish._generator import Generator
from planish._native import Context, Engine, Network, RunQueue, __version__, optimizations
from planish._precision import LayerPrecision, PrecisionReport, SampleError
from planish._quantize import LayerError, Quantization, quantize
from planish._tools import Profile, Verification, profile, verify
from planish._types import EpContextInfo, FallbackEvent, ModelInfo, NodeInfo, TensorInfo

__all__ = [
    "Context",
    "Diagnostic",
    "Engine",
    "EpContextInfo",
    "Error",
    "FallbackEvent",
    "Generator",
    "LayerError",
    "LayerPrecision",
    "ModelInfo",
    "Network",
    "NodeInfo",
    "PrecisionReport",
    "Profile",
    "Quantization",
    "RunQueue",
    "SampleError",
    "TensorInfo",
    "Verification",
    "__version__",
    "build",
    "check",
    "export_nnef",
    "inspect",
    "load",
    "load_plugin",
    "optimizations",
    "parse",
    "profile",
    "quantize",
    "verify",
    "wrap_engine",
    "wrap_profiled",
]

# Some of these need packages that the rest does without, so each is imported on first use.
_LAZY_MODULES = {"agents", "chat", "onnx_backend", "ort", "vision"}


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"planish.{name}")
    raise AttributeError(f"module 'planish' has no attribute {name!r}")
