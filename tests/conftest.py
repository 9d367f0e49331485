import importlib.util
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


def pytest_configure():
    # Tests send Ctrl-C, which a script's background job starts out ignoring.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("unsanitized")
    sanitizer = os.environ.get("PLANISH_TEST_SANITIZER")
    if marker and sanitizer and marker.kwargs.get("only", sanitizer) == sanitizer:
        pytest.skip(*marker.args)


@pytest.fixture(scope="session")
def policies():
    """The folder of three trained game policies."""
    folder = os.environ.get("PLANISH_TEST_MODELS")
    if not folder:
        pytest.skip("set PLANISH_TEST_MODELS to the folder that holds policies/")
    return Path(folder).absolute() / "policies"


@pytest.fixture(params=[True, False], ids=["optimised", "reference"])
def optimize(request):
    """Runs a test once on the fast kernels and once on the reference kernels."""
    return request.param


@pytest.fixture
def ort_library(monkeypatch):
    """Points the backends for ONNX Runtime at the library inside its Python package."""
    import planish
    from support.models import from_text

    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (library,) = package.glob("capi/libonnxruntime.so*")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("ORT_DYLIB_PATH", str(library))
    model = from_text("g (float[1] x) => (y) { y = Relu(x) }")
    if "built without" in str(planish.check(model, backend="onnxruntime:cpu")):
        pytest.skip("built without ONNX Runtime's headers")
    return library


@pytest.fixture
def mock_tensorrt(ort_library, monkeypatch, tmp_path):
    """Stands in for an ONNX Runtime with TensorRT. Call it for the options that the provider last got."""
    from support.command import BUILD

    record = tmp_path / "options.txt"
    monkeypatch.setenv("MOCK_LIBRARY", str(ort_library))
    monkeypatch.setenv("MOCK_OPTIONS", str(record))
    monkeypatch.setenv("ORT_DYLIB_PATH", str(BUILD / "tests" / "libmock_tensorrt.so"))
    return lambda: dict(line.split("=", 1) for line in record.read_text().splitlines())
