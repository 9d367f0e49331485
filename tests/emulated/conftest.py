"""These run the CUDA backend on the emulator: `make test-cuda-emulated`."""

import ctypes

import pytest

from support.command import BUILD


@pytest.fixture(scope="session", autouse=True)
def emulator():
    """Once it is loaded, the loader gives it to whoever asks for the CUDA module by name."""
    path = BUILD / "emulated/libplanish_cuda.so"
    if not path.exists():
        pytest.skip("the emulator needs the headers of the CUDA toolkit and cuDNN")
    return ctypes.CDLL(str(path))
