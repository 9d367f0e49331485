"""scikit-build-core, with cuDNN's headers where there is a CUDA toolkit, which comes without them."""

import shutil
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

SYSTEM_HEADERS = ("/usr/include", "/usr/include/x86_64-linux-gnu", "/usr/include/aarch64-linux-gnu")


def cudnn_requirement() -> list[str]:
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if nvcc is None:
        return []
    folders = (Path(nvcc).resolve().parents[1] / "include", *map(Path, SYSTEM_HEADERS))
    return [] if any((folder / "cudnn.h").exists() for folder in folders) else ["nvidia-cudnn-cu13>=9.13,<10"]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build.get_requires_for_build_wheel(config_settings), *cudnn_requirement()]
