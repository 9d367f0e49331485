"""Engines that hand their model to ONNX Runtime's CPU provider."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import planish
from support.command import command, command_json, saved
from support.compare import assert_close, run_onnxruntime
from support.models import from_nodes, from_text, node, normal

pytestmark = pytest.mark.usefixtures("ort_library")

ORT = "onnxruntime:cpu"
W = normal(3, 4)
DENSE = from_text("g (float[n,3] x) => (y) { h = MatMul(x, w)\n y = Relu(h) }", {"w": W})
# Planish lacks ONNX Runtime's SampleOp, which gives its input back.
SAMPLE = from_text("g (float[2,2] x) => (float[2,2] y) { y = com.microsoft.SampleOp(x) }")
COUNT = from_text("""g (int64 n) => (y) {
    zero = Constant<value_float=0.0>()
    y = Loop(n, "", zero) <body = b (int64 i, bool go, float a) => (bool on, float c) {
        on = Identity(go)
        c = Cos(a)
    }>
}""")
FOR_EVER = {"n": np.array(2**62)}


def dense(x):
    return {"y": np.maximum(x @ W, 0)}


@pytest.mark.parametrize("backend", [ORT, "onnxruntime:CPU", "onnxruntime:CPUExecutionProvider"])
def test_it_runs_at_any_shape_behind_the_same_interface(backend, optimize):
    engine = planish.build(DENSE, backend=backend, optimize=optimize)
    assert (engine.backend, engine.target, engine.fallback_events) == (backend, "CPUExecutionProvider", [])
    assert (engine.inputs, engine.outputs) == (planish.build(DENSE).inputs, planish.build(DENSE).outputs)
    for rows in (1, 5, 0):
        assert_close(engine.run({"x": normal(rows, 3)}), dense(normal(rows, 3)))


def test_the_policies(policies):
    paths = sorted(policies.glob("*.onnx"))
    assert paths
    for path in paths:
        engine = planish.build(path, backend=ORT)
        inputs = {
            each.name: normal(
                *(size if isinstance(size, int) else 3 for size in each.shape), dtype=each.dtype
            )
            for each in engine.inputs
        }
        assert_close(engine.run(inputs), run_onnxruntime(path, inputs), where=path.name)


def test_it_runs_an_operator_that_planish_lacks():
    assert [problem.code for problem in planish.check(SAMPLE)] == ["unsupported_operator"]
    assert planish.check(SAMPLE, backend=ORT) == []
    engine = planish.build(SAMPLE, backend=ORT)
    assert engine.outputs[0].shape == (2, 2)
    for each in (engine, planish.load(engine.serialize(), rebuild=False)):
        assert_close(each.run({"x": normal(2, 2)}), {"y": normal(2, 2)})


def test_what_it_refuses_is_told_in_its_own_words():
    model = from_nodes([node("Frobnicate", "x")], {"x": normal(2)})
    with pytest.raises(planish.Error, match=r"ONNX Runtime .* says.*Frobnicate"):
        planish.build(model, backend=ORT)
    assert "Frobnicate" in planish.check(model, backend=ORT)[0].message


def test_an_output_that_is_not_as_declared_is_an_error():
    model = from_text("g (float[n,n] x) => (float[2,2] y) { y = com.microsoft.SampleOp(x) }")
    with pytest.raises(planish.Error, match=r"float32\[3,3\].*float32\[2,2\]"):
        planish.build(model, backend=ORT).run({"x": normal(3, 3)})


def test_it_saves_loads_and_caches_with_its_options(tmp_path):
    planish.build(DENSE, backend=ORT, dims={"n": 2}).save(tmp_path / "engine")
    cached = [planish.build(DENSE, backend=ORT, dims={"n": 2}, cache=tmp_path / "cache") for _ in range(2)]
    for engine in (planish.load(tmp_path / "engine", rebuild=False), *cached):
        assert (engine.backend, engine.rebuilt, engine.outputs[0].shape) == (ORT, False, (2, 4))
        assert_close(engine.run({"x": normal(2, 3)}), dense(normal(2, 3)))


def test_it_takes_any_source(tmp_path):
    model = onnx.ModelProto.FromString(DENSE.SerializeToString())
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="./w.bin", size_threshold=0)
    nnef = planish.export_nnef(DENSE, None)
    for source in (tmp_path / "m.onnx", nnef, planish.build(DENSE).serialize()):
        assert_close(planish.build(source, backend=ORT).run({"x": normal(2, 3)}), dense(normal(2, 3)))
    inner = planish.build(planish.parse(DENSE).select_outputs(["h"]), backend=ORT)
    assert_close(inner.run({"x": normal(2, 3)}), {"h": normal(2, 3) @ W})


@pytest.mark.parametrize(
    "value",
    [
        np.array([["", "a\0b"], ["é", "long " * 9]], object),
        np.array([True, False]),
        np.array(7),
        normal(3, dtype=np.float16),
        [normal(2), normal(3, 1)],
    ],
    ids=["strings", "bool", "scalar", "float16", "sequence"],
)
def test_values_of_each_kind_go_in_and_out(value):
    engine = planish.build(from_nodes([node("Identity", "x")], {"x": value}), backend=ORT)
    assert_close(engine.run({"x": value}), {"y": value})


def test_an_output_may_be_an_input_a_constant_or_come_twice():
    model = from_text(
        "g (float[2] x) => (float[2] x, float[2] y, float[2] y, float[3,4] w) { y = Neg(x) }", {"w": W}
    )
    outputs = planish.build(model, backend=ORT).run({"x": normal(2)})
    assert_close(outputs, {"x": normal(2), "y": -normal(2), "w": W})


def test_four_bit_integers_are_packed_and_unpacked():
    x = np.array([-8, 7, -1], ml_dtypes.int4)
    nodes = [node("DequantizeLinear", "x one", "y"), node("QuantizeLinear", "y one zero", "z")]
    model = from_nodes(nodes, {"x": x}, "y z", {"one": np.float32(1), "zero": np.zeros((), ml_dtypes.int4)})
    outputs = planish.build(model, backend=ORT, optimize=False).run({"x": x})
    assert outputs["y"].tolist() == outputs["z"].astype(int).tolist() == [-8, 7, -1]


def test_maps_and_optionals():
    zip_map = from_nodes([node("ai.onnx.ml::ZipMap", "x", classlabels_int64s=[4, 9])], {"x": normal(1, 2)})
    assert planish.build(zip_map, backend=ORT).run({"x": [[0.5, 2]]}) == {"y": [{4: 0.5, 9: 2}]}

    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    vectorise = node("ai.onnx.ml::DictVectorizer", "x", int64_vocabulary=[4, 9])
    model = from_nodes([vectorise], {"x": helper.make_map_type_proto(TensorProto.INT64, floats)})
    assert planish.build(model, backend=ORT).run({"x": {9: 2.0}})["y"].tolist() == [[0, 2]]

    model = from_nodes([node("OptionalHasElement", "x")], {"x": helper.make_optional_type_proto(floats)})
    engine = planish.build(model, backend=ORT)
    assert [engine.run(given)["y"] for given in ({"x": np.float32(1)}, {})] == [True, False]


def test_state_buffers_and_threads():
    model = from_text("g (float[2] x, float[2] sum) => (y, next) { next = Add(x, sum)\n y = Neg(next) }")
    context = planish.build(model, backend=ORT).context(threads=1, state={"sum": "next"})
    buffer = np.zeros(2, np.float32)
    for step in (1, 2, 3):
        context.run({"x": [1, 2]}, out={"y": buffer})
        assert buffer.tolist() == [-step, -2 * step]


def test_many_threads_run_at_once():
    engine = planish.build(DENSE, backend=ORT)
    batches = [normal(rows, 3) for rows in range(1, 40)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda x: engine.run({"x": x}), batches)), list(map(dense, batches)))


def test_a_run_that_is_stopped_leaves_the_context_usable():
    context = planish.build(COUNT, backend=ORT).context()
    with pytest.raises(TimeoutError):
        context.run(FOR_EVER, timeout=0.02)

    ended = threading.Event()

    def cancel():
        while not ended.wait(0.01):
            context.cancel()

    canceller = threading.Thread(target=cancel)
    canceller.start()
    with pytest.raises(planish.Error) as caught:
        context.run(FOR_EVER, timeout=60)
    ended.set()
    canceller.join()
    assert caught.value.code == "cancelled"

    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        context.run(FOR_EVER, timeout=60)
    assert context.run({"n": np.array(1)})["y"] == 1


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"backend": "onnxruntime:abacus"}, "backend_unavailable", 'no provider "abacus".*"cpu".*Install'),
        ({"backend": "onnxruntime"}, "backend_unavailable", "onnxruntime:<provider>"),
        ({"backend": ORT, "precision": "fp16"}, "invalid_option", "fp16.*fp32"),
        ({"backend": ORT, "targets": "neon"}, "invalid_option", "neon"),
        ({"backend": ORT, "disable": "winograd"}, "invalid_option", "winograd"),
    ],
)
def test_options_are_checked_against_it(options, code, words):
    with pytest.raises(planish.Error, match=words) as caught:
        planish.build(DENSE, **options)
    assert caught.value.code == code


@pytest.mark.parametrize("content", [None, b"not a library"])
def test_a_library_that_will_not_load_is_named(content, tmp_path, monkeypatch):
    path = tmp_path / "libonnxruntime.so"
    if content:
        path.write_bytes(content)
    monkeypatch.setenv("ORT_DYLIB_PATH", str(path))
    with pytest.raises(planish.Error, match=f"ORT_DYLIB_PATH.*{path}.*Install") as caught:
        planish.build(DENSE, backend=ORT)
    assert caught.value.code == "backend_unavailable"


def test_the_command_finds_the_library_on_the_loaders_path(ort_library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ORT_DYLIB_PATH")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    (tmp_path / "libonnxruntime.so").symlink_to(ort_library)
    assert command_json("build", saved(DENSE), "--backend", ORT, "-o", "engine")["backend"] == ORT
    np.save("x.npy", normal(2, 3))
    command("run", "engine", "-i", "x=x.npy", "-o", "out")
    assert_close({"y": np.load("out/y.npy")}, dense(normal(2, 3)))
    command("verify", "engine")
    assert [step["kernel"] for step in command_json("profile", "engine", "--runs", 1)["steps"]] == [ORT]


@pytest.mark.parametrize("item", [np.float32([1, 2]), np.int64([3]), np.array(["a"], object)], ids=str)
def test_a_sequence_may_be_empty(item):
    nodes = [node("SequenceInsert", "items x", "longer"), node("Identity", "items", "same")]
    model = from_nodes(nodes, {"items": [item], "x": item}, {"longer": [item], "same": [item]})
    engine = planish.build(model, backend=ORT)
    for _ in range(2):
        assert_close(engine.run({"items": [], "x": item}), {"longer": [item], "same": []})
