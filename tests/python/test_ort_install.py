"""Whole programs with planish.ort in onnxruntime's place."""

import os
import subprocess
import sys

import pytest

from support import from_text
from support.command import saved

PROGRAM = """
import importlib.metadata, importlib.util, sys
import numpy as np
import neighbour
import onnxruntime as ort
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert __name__ == "__main__" and importlib.util.find_spec("onnxruntime")
assert importlib.metadata.version("onnxruntime") == ort.__version__
ort.set_default_logger_severity(3)
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
session = InferenceSession(sys.argv[1], options, providers=ort.get_available_providers()[-1:])
print(type(session).__module__.split(".")[0], *session.run(None, {"x": np.float32([1, 2])})[0], sys.argv[2:])
try:
    session.run(None, {"x": np.int64([1, 2])})
except InvalidArgument:
    options.optimized_model_filepath = sys.argv[1] + ".optimised"
    InferenceSession(sys.argv[1], options)
    sys.exit(7)
"""


def python(*arguments, folder, hides_onnxruntime=False):
    path = [os.environ.get("PYTHONPATH", "")]
    if hides_onnxruntime:
        (folder / "hidden").mkdir()
        (folder / "hidden/onnxruntime.py").write_text("raise ImportError")
        path.insert(0, str(folder / "hidden"))
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(path), "ORT_DISABLE_TELEMETRY": "1"}
    return subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, env=variables, capture_output=True, text=True
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/program.py").write_text(PROGRAM)
    (tmp_path / "app/neighbour.py").touch()
    saved(from_text("g (float[2] x) => (y) { y = Neg(x) }"), tmp_path / "model.onnx")
    return tmp_path


def test_where_onnxruntime_is_installed(folder):
    done = python("-m", "planish.ort", "app/program.py", "model.onnx", "-m", "--help", folder=folder)
    assert (done.returncode, done.stdout) == (7, "planish -1.0 -2.0 ['-m', '--help']\n"), done.stderr
    assert "runs on onnxruntime" in done.stderr and (folder / "model.onnx.optimised").exists()


def test_where_it_is_not(folder):
    done = python(
        "-m", "planish.ort", "-m", "program", "../model.onnx", folder=folder / "app", hides_onnxruntime=True
    )
    assert (done.returncode, done.stdout) == (1, "planish -1.0 -2.0 []\n"), done.stderr
    assert (
        "InvalidArgument" in done.stderr
        and "cannot honour the option optimized_model_filepath" in done.stderr
    )


@pytest.mark.parametrize("hides_onnxruntime", [False, True])
def test_installing_twice(folder, hides_onnxruntime):
    job = "import planish; planish.ort.install(); planish.ort.install(); import onnxruntime;"
    job += "assert onnxruntime.InferenceSession is planish.ort.InferenceSession"
    done = python("-c", job, folder=folder, hides_onnxruntime=hides_onnxruntime)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("arguments", "words"), [([], "program.py"), (["absent.py"], "does not exist")])
def test_wrong_usage(folder, arguments, words):
    done = python("-m", "planish.ort", *arguments, folder=folder)
    assert done.returncode == 2 and words in done.stderr
