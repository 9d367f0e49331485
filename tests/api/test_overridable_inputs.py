"""An initializer that is also an input is a default, which a run may override."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, from_text, normal, run_onnxruntime

X = {"x": normal(2, 3)}
DEFAULTS = {"w": normal(3, 5), "gain": np.float32([2])}
TEXT = "g (float[n,3] x, float[3,m] w, float[k] gain) => (y) { h = MatMul(x, w)  y = Mul(h, gain) }"
MODEL = from_text(TEXT, DEFAULTS)
OVERRIDES = [{}, {"gain": np.float32([10])}, {"w": normal(3, 7)}, {"w": normal(3, 2), "gain": normal(2)}]


def expected(overrides):
    given = DEFAULTS | overrides
    return {"y": X["x"] @ given["w"] * given["gain"]}


def names(infos):
    return [info.name for info in infos]


def assert_takes_overrides(run):
    # Each follows each of the others, and itself.
    for first in OVERRIDES:
        for second in OVERRIDES:
            assert_close(run(X | first), expected(first))
            assert_close(run(X | second), expected(second))


def test_they_are_listed_apart():
    engine = planish.build(MODEL)
    for each in (engine, planish.parse(MODEL), planish.inspect(MODEL), planish.inspect(engine.serialize())):
        assert names(each.inputs) == ["x"]
        assert [(info.name, info.shape) for info in each.overridable_inputs] == [
            ("w", (3, "m")),
            ("gain", ("k",)),
        ]


def test_engines_and_contexts_take_them(optimize):
    engine = planish.build(MODEL, optimize=optimize)
    assert_takes_overrides(engine.run)
    assert_takes_overrides(engine.context().run)
    assert_close(engine.run(X | {"gain": [3]}), expected({"gain": np.float32(3)}))
    assert_close(engine.run(X | {"gain": None}), expected({}))


def test_loaded_engines_take_them():
    engine = planish.build(MODEL)
    for loaded in (pickle.loads(pickle.dumps(engine)), planish.load(engine.serialize_epcontext())):
        assert_takes_overrides(loaded.run)


def test_the_onnx_runtime_backend_takes_them(ort_library):
    assert_takes_overrides(planish.build(MODEL, backend="onnxruntime:cpu").context().run)


def test_threads_may_override_different_inputs():
    engine = planish.build(MODEL)
    with ThreadPoolExecutor(4) as pool:
        for overrides, outputs in zip(
            OVERRIDES * 20, pool.map(lambda o: engine.run(X | o), OVERRIDES * 20), strict=True
        ):
            assert_close(outputs, expected(overrides))


def test_a_default_is_compiled_like_any_constant():
    plain = from_text(TEXT.replace(", float[3,m] w, float[k] gain", ""), DEFAULTS)

    def kernels(model, inputs):
        return [step.kernel for step in planish.profile(planish.build(model), inputs, runs=1).steps]

    assert kernels(MODEL, X) == kernels(plain, X)
    assert len(kernels(MODEL, X | OVERRIDES[1])) > len(kernels(MODEL, X))


def test_verify_compares_the_run_that_was_asked_for():
    assert planish.verify(planish.build(MODEL), X | OVERRIDES[3])


def test_a_default_may_decide_a_shape():
    engine = planish.build(
        from_text("g (float[6] x, int64[2] to) => (y) { y = Reshape(x, to) }", {"to": [2, 3]})
    )
    assert engine.run({"x": normal(6)})["y"].shape == (2, 3)
    assert engine.run({"x": normal(6), "to": [6, 1]})["y"].shape == (6, 1)


def test_a_wrong_override_is_refused_and_forgotten():
    context = planish.build(MODEL).context()
    with pytest.raises(planish.Error, match=r'"w" must be float32\[3,m\]'):
        context.run(X | {"w": normal(4, 5)})
    context.prepare({"x": [2, 3], "gain": [5]})
    assert_close(context.run(X), expected({}))


def test_before_ir_version_4_they_are_constants():
    old = from_text(TEXT, DEFAULTS, opset=8)
    old.ir_version = 3
    engine = planish.build(old)
    assert engine.overridable_inputs == []
    with pytest.raises(planish.Error, match='no input "gain"'):
        engine.run(X | OVERRIDES[1])


def test_state_starts_from_its_default():
    text = "g (float[1] x, float[1] step, float[1] h) => (y, next) { next = Add(h, step)  y = Mul(next, x) }"
    engine = planish.build(from_text(text, {"h": np.float32([10]), "step": np.float32([1])}))
    context = engine.context(state={"h": "next"})
    assert [context.run({"x": [1]} | more)["y"].item() for more in ({}, {"step": [5]}, {})] == [11, 16, 17]
    with pytest.raises(planish.Error, match="kept by the context"):
        context.run({"x": [1], "h": [0]})
    context.reset_state()
    assert context.get_state()["h"].item() == 10
    context.set_state({"h": [3]})
    assert context.run({"x": [2]})["y"].item() == 8


def test_edited_and_saved_networks_keep_them():
    network = planish.parse(MODEL)
    assert names(network.select_outputs(["h"]).overridable_inputs) == ["w"]
    written = onnx.load_from_string(network.serialize())
    assert_close(run_onnxruntime(written, X | OVERRIDES[3]), expected(OVERRIDES[3]))


def test_composed_networks_keep_each_ones_default():
    # Their opsets differ in a way that makes saving convert the graph.
    first = from_text(
        "g (float[1,1] x, float[1] k) => (p) { q = Mul(x, k)  p = Squeeze<axes=[0]>(q) }",
        {"k": np.float32([2])},
        11,
    )
    second = from_text("g (float[1] a, float[1] k) => (y) { y = Add(a, k) }", {"k": np.float32([5])})
    composed = planish.parse(first).compose(planish.parse(second), {"p": "a"})
    for network in (composed, planish.parse(composed.serialize())):
        engine = planish.load(planish.build(network).serialize())
        factor, term = names(engine.overridable_inputs)
        results = [engine.run({"x": [[3]]} | more)["y"].item() for more in ({}, {factor: [10]}, {term: [0]})]
        assert results == [11, 35, 6]
    into_default = planish.parse(first).compose(planish.parse(second), {"p": "k"})
    assert planish.build(into_default).run({"x": [[3]], "a": [1]})["y"].item() == 7


def test_quantize_keeps_those_that_samples_feed():
    samples = [{"x": normal(8, 3, seed=seed)} for seed in range(4)]
    samples[2]["gain"] = np.float32([10])
    engine = planish.build(planish.quantize(MODEL, samples).network.serialize())
    assert names(engine.overridable_inputs) == ["gain"]
    for overrides in OVERRIDES[:2]:
        y = expected(overrides)["y"]
        assert abs(engine.run(X | overrides)["y"] - y).max() < 0.05 * abs(y).max()


def test_overriding_does_not_restart_a_random_series():
    text = """g (float[4] x, float[1] gain) => (y) {
        noise = RandomNormalLike<seed=1.0>(x)  y = Mul(noise, gain) }"""
    context = planish.build(from_text(text, {"gain": np.float32([1])})).context()
    draws = [context.run({"x": normal(4)} | more)["y"].tobytes() for more in [{}, {"gain": [1]}] * 2]
    assert len(set(draws)) == 4
