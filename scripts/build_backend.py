"""scikit-build-core, with ONNX Runtime's headers, and with cuDNN beside a CUDA 13 toolkit, which lacks it."""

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


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    if not {"cmake.define.PLANISH_ORT", "cmake.define.PLANISH_ORT_INCLUDE"} & set(config_settings or {}):
        subprocess.run(["bash", "scripts/setup.sh", "onnxruntime"], check=True)
    return str(build.build_wheel(wheel_directory, config_settings, metadata_directory))
