"""scikit-build-core, with NVIDIA's wheel of cuDNN beside a CUDA 13 toolkit, which comes without it."""

import shutil
import subprocess
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def has_toolkit() -> bool:
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    return nvcc is not None and b"release 13." in subprocess.check_output([nvcc, "--version"])


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    is_wanted = (config_settings or {}).get("cmake.define.PLANISH_CUDA") != "OFF"
    cudnn = ["nvidia-cudnn-cu13>=9.13,<10"] if is_wanted and has_toolkit() else []
    return [*build.get_requires_for_build_wheel(config_settings), *cudnn]
