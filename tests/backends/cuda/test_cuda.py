"""What users meet of the CUDA backend on a machine without a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import planish
from support import onnx_text
from support.dlpack import LabelledCuda

BUILD = Path(planish.__file__).parents[2]
MODEL = """
layer (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}, int64 axis = {1}> {
    product = MatMul(x, w)
    positive = Relu(product)
    y = CumSum(positive, axis)
}
"""


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_text.model(MODEL).SerializeToString())
    return path


def without_gpu(*command):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=hidden, capture_output=True, text=True, check=False)


def test_a_list_falls_back_and_says_why(model):
    program = f"""
import planish
engine = planish.build({str(model)!r}, backend=["cuda", "cpu"])
for each in (engine, planish.load(engine.serialize(), rebuild=False)):
    print(each.backend, *[(event.backend, event.code) for event in each.fallback_events])
"""
    lines = without_gpu(sys.executable, "-c", program).stdout.splitlines()
    assert lines == ["cpu ('cuda', 'backend_unavailable')"] * 2


def test_the_error_names_what_is_missing(model):
    result = without_gpu(BUILD / "planish", "run", model, "--backend", "cuda")
    assert result.returncode == 1
    if not os.environ.get("PLANISH_TEST_CUDA_MODULE") or not (BUILD / "libplanish_cuda.so").exists():
        assert "libplanish_cuda.so" in result.stderr or "NVIDIA" in result.stderr
    else:
        # The module is up to date, so this answer is the CUDA runtime's own.
        assert "no NVIDIA driver is installed" in result.stderr or "no NVIDIA GPU" in result.stderr


def test_inspect_shows_placement_without_a_gpu(model):
    result = without_gpu(BUILD / "planish", "inspect", model, "--backend", "cuda", "--json")
    steps = json.loads(result.stdout)["steps"]
    assert [(step["device"], step["operators"]) for step in steps] == [
        ("cuda", ["MatMul", "Relu"]),
        ("cpu", ["CumSum"]),
    ]


def test_an_empty_device_buffer_is_handed_back(model):
    buffer = LabelledCuda(np.ones((0, 2), np.float32))
    outputs = planish.build(model).context().run({"x": np.ones((0, 2), np.float32)}, out={"y": buffer})
    assert outputs["y"] is buffer


@pytest.mark.parametrize(("stream", "asked"), [(None, 1), (0, 1), (4096, 4096)])
def test_a_cpu_engine_refuses_device_tensors(model, stream, asked):
    context = planish.build(model).context(stream=stream)
    x = np.ones((3, 2), np.float32)
    tensor = LabelledCuda(x.copy())
    with pytest.raises(planish.Error, match='input "x" is not in the CPU'):
        context.run({"x": tensor})
    with pytest.raises(planish.Error, match='output "y" is not in the CPU'):
        context.run({"x": x}, out={"y": tensor})
    assert tensor.streams == [asked, asked]
    with pytest.raises(planish.Error, match="must be contiguous"):
        context.run({"x": LabelledCuda(np.ones((2, 3), np.float32).T)})
    with pytest.raises(planish.Error, match="must be float32, not int64"):
        context.run({"x": x}, out={"y": LabelledCuda(x.astype(np.int64))})
