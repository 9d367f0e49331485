"""Execution providers, as Planish's backends."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from planish._entry import build
from planish._errors import Error

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

# An ONNX model whose one float input, x, is also its output.
_SMALLEST_MODEL = bytes.fromhex(
    "08083a1c12005a0b0a017812060a0408011200620b0a017812060a040801120042040a001011"
)


@functools.cache
def has_gpu() -> bool:
    try:
        build(_SMALLEST_MODEL, backend="cuda")
    except Error as error:
        if error.code != "backend_unavailable":
            raise
        return False
    return True


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if has_gpu() else "CPU"


def options_by_provider(
    providers: Providers | None, options: Sequence[Mapping[str, Any]] | None
) -> dict[str, Mapping[str, Any]]:
    if providers is None:
        return {}
    if options is not None:
        if len(options) != len(providers) or not all(isinstance(name, str) for name in providers):
            raise ValueError("with 'provider_options', 'providers' must be as many names")
        providers = list(zip(map(str, providers), options, strict=True))
    pairs = [(provider, {}) if isinstance(provider, str) else provider for provider in providers]
    if not all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[1], Mapping) for pair in pairs):
        raise ValueError("each of 'providers' must be a name, or a tuple of a name and a dict")
    return dict(pairs)


def backends_for(providers: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The CPU takes every node, so a GPU that is listed after it would get none."""
    for name in providers:
        if name not in (CPU, "PlanishExecutionProvider") and not (name == CUDA and has_gpu()):
            warnings.warn(f"Specified provider '{name}' is not in available provider names", stacklevel=4)
    first = next((name for name in providers if name in (CPU, CUDA)), CPU)
    return ["cuda", "cpu"] if first == CUDA and has_gpu() else ["cpu"]
