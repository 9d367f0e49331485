"""Planish as an execution provider inside ONNX Runtime 1.24 or later.

onnxruntime.register_execution_provider_library("PlanishExecutionProvider", planish.ort.library_path())
"""

from pathlib import Path

from planish import _native
from planish._errors import error


def library_path() -> str:
    """The plug-in that registers "PlanishExecutionProvider"."""
    for library in Path(_native.__file__).parent.glob("*planish_ort_provider.*"):
        return str(library)
    raise error(
        "backend_unavailable",
        "this Planish was built without its provider, since ONNX Runtime's headers were not found; "
        "install conda-forge's onnxruntime-cpp, or set PLANISH_ORT_INCLUDE in CMake, and build it again",
    )
