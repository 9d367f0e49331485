"""An engine holds its weights once, and no file open."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, from_nodes, from_text, node, normal
from support.command import capped

MIB = 1 << 20
W = normal(256, 256)
DENSE = from_text("g (float[1,256] x) => (y) { h = MatMul(x, w)  y = Add(h, b) }", {"w": W, "b": normal(256)})
X = {"x": normal(1, 256)}
Y = {"y": X["x"] @ W + normal(256)}

MEASURE = """
import sys, numpy, planish
def memory(key):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if line.startswith(key))
before = memory("VmRSS")
engine = planish.build(open(sys.argv[1], "rb").read() if sys.argv[2] == "bytes" else sys.argv[1])
peak = memory("VmHWM") - before
engine.run({"x": numpy.ones((1, 1024), engine.inputs[0].dtype)})
engine.save("/dev/null")
print(peak, memory("VmRSS") - before)
"""


def layers(op, count=32, **attributes):
    """Of 4 MiB each."""
    names = ["x", *(f"h{i}" for i in range(1, count)), "y"]
    nodes = [node(op, [names[i], f"w{i}"], names[i + 1], **attributes) for i in range(count)]
    weights = {f"w{i}": np.full((1024, 1024), i / 1024, np.float32) for i in range(count)}
    return from_nodes(nodes, {"x": normal(1, 1024)}, constants=weights)


@pytest.mark.unsanitized("a sanitizer holds on to freed memory")
@pytest.mark.parametrize(
    ("op", "attributes", "form"),
    [
        ("MatMul", {}, "file"),
        ("MatMul", {}, "bytes"),
        ("Gemm", {"transB": 1}, "external"),
        ("Add", {}, "file"),
    ],
)
def test_weights_are_held_once(tmp_path, op, attributes, form):
    path = tmp_path / "model.onnx"
    onnx.save(layers(op, **attributes), path, save_as_external_data=form == "external", location="data")
    done = subprocess.run([sys.executable, "-c", MEASURE, path, form], capture_output=True, check=True)
    peak, held = map(int, done.stdout.split())
    weights = 128 * MIB
    assert held < 1.25 * weights
    assert peak < 1.4 * weights + (weights if form == "bytes" else 0)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_an_engine_is_saved_after_its_model_has_changed(
    tmp_path, monkeypatch, external, has_temporary_folder
):
    monkeypatch.setenv("TMPDIR", str(tmp_path if has_temporary_folder else tmp_path / "missing"))
    path = tmp_path / "model.onnx"
    onnx.save(
        onnx.load_from_string(DENSE.SerializeToString()),
        path,
        save_as_external_data=external,
        location="data",
    )
    files = set(tmp_path.iterdir())
    engine = planish.build(path)
    assert set(tmp_path.iterdir()) == files
    for file in files:
        file.write_bytes(b"something else")
    assert_close(engine.run(X), Y)
    assert_close(planish.load(engine.serialize(), use_compiled=False).run(X), Y)


def test_engines_hold_no_file_open_and_leave_nothing_mapped(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    planish.build(DENSE).save(tmp_path / "engine")
    before = len(os.listdir("/proc/self/fd"))
    engines = [planish.load(tmp_path / "engine"), planish.build(tmp_path / "engine"), planish.build(DENSE)]
    assert len(os.listdir("/proc/self/fd")) == before
    (tmp_path / "engine").unlink()
    assert len({engine.serialize() for engine in engines}) == 1
    del engines
    assert not re.search(re.escape(str(tmp_path)), Path("/proc/self/maps").read_text())


def test_a_loaded_engine_whose_file_is_cut_short_says_so(tmp_path):
    planish.build(DENSE).save(tmp_path / "engine")
    engine = planish.load(tmp_path / "engine")
    os.truncate(tmp_path / "engine", 8192)
    assert_close(engine.run(X), Y)
    with pytest.raises(planish.Error, match="cut short"):
        engine.serialize()


def test_a_limit_on_the_size_of_files_does_not_stop_a_build(tmp_path):
    onnx.save(DENSE, tmp_path / "model.onnx")
    code = "import planish, signal, sys; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    code += "; planish.build(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-B", "-c", code, tmp_path / "model.onnx"], check=True, **capped(FSIZE=4096)
    )


def test_a_weight_with_several_readers_outlives_the_first_ones_rewrite():
    text = """g (float[1,256] x) => (a, b, c) {
        t = Transpose(w)  a = MatMul(x, t)  b = MatMul(x, w)  again = Transpose(w)  c = Add(x, again) }"""
    outputs = planish.build(from_text(text, {"w": W})).run(X)
    assert_close(outputs, {"a": X["x"] @ W.T, "b": X["x"] @ W, "c": X["x"] + W.T})
