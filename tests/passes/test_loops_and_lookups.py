"""What is taken out of loops, and one-hot rows that become a Gather. ONNX Runtime is the judge."""

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import planish
from support import assert_close, from_text, normal


def with_weights(text, **weights):
    model = from_text(text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def steps_of(model, **inputs):
    """Checks the answers, and returns the steps that ran."""
    engine = planish.build(model)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for ours, theirs in zip(engine.run(inputs).values(), expected, strict=True):
        assert_close(ours, theirs)
    return planish.profile(engine, inputs, runs=1).steps


@pytest.mark.parametrize("turns", [0, 3])
def test_weights_that_a_loop_carries_are_packed(turns):
    model = with_weights(
        """g (int64 n, float[1,20] x) => (float[20,20] same, float[1,20] y) {
        same, y = Loop(n, "", weights, x) <body = b (int64 i, bool go, float[20,20] w, float[1,20] h)
            => (bool on, float[20,20] kept, float[1,20] next) {
                on = Identity(go)  kept = Identity(w)  next = MatMul(h, w) }> }""",
        weights=normal(20, 20) / 4,
    )
    steps = steps_of(model, n=np.array(turns), x=normal(1, 20))
    assert [step.op for step in steps] == ["planish.cpu::Gemm"] * bool(turns)


def test_values_that_change_places_are_still_carried():
    model = from_text("""g (float[2] x, float[2] z) => (float[2] a, float[2] b) <int64 n = {3}> {
        a, b = Loop(n, "", x, z) <body = s (int64 i, bool go, float[2] p, float[2] q)
            => (bool on, float[2] r, float[2] t)
            { on = Identity(go)  r = Identity(q)  t = Identity(p) }> }""")
    assert steps_of(model, x=normal(2), z=np.ones(2, np.float32)) == []


def test_a_scan_computes_what_never_changes_once():
    model = from_text("""g (float[4] x, float[5,4] rows) => (float[4] same, float[5,4] y) {
        same, y = Scan(x, rows) <num_scan_inputs = 1, body = b (float[4] s, float[4] row)
            => (float[4] kept, float[4] out) { kept = Identity(s)  e = Softmax(s)  out = Mul(e, row) }> }""")
    steps = steps_of(model, x=normal(4), rows=normal(5, 4))
    assert {step.op: step.calls for step in steps} == {"Softmax": 1, "Mul": 5}


def test_a_loop_that_may_not_run_keeps_its_nodes():
    model = from_text("""g (int64 n, float[3] x, int64 place) => (float y) <float zero = {0}> {
        y = Loop(n, "", zero) <body = b (int64 i, bool go, float sum) => (bool on, float next) {
            on = Identity(go)  term = Gather(x, place)  next = Add(sum, term) }> }""")
    assert steps_of(model, n=np.array(0), x=normal(3), place=np.array(7)) == []


def test_a_draw_stays_in_its_loop():
    model = from_text("""g (float[4] x) => (float[3,4] y) <int64 n = {3}> {
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[4] draw) {
            on = Identity(go)  draw = RandomUniformLike(x) }> }""")
    assert len(np.unique(planish.build(model).run({"x": normal(4)})["y"])) == 12


def test_what_a_branch_passes_on_is_a_copy_of_the_callers_array():
    model = from_text("""g (bool c, float[4] x) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] a) { a = Identity(x) },
                   else_branch = e () => (float[4] b) { b = Neg(x) }> }""")
    context, x = planish.build(model).context(), np.ones(4, np.float32)
    results = [context.run({"c": np.array(c), "x": x})["y"] for c in (True, False, False, True)]
    x[:] = 5
    context.run({"c": np.array(False), "x": x})
    assert [y[0] for y in results] == [1, -1, -1, 1]


COMPARED = """g (int32[n,1] x) => (float[n,3] y) {
    same = Equal(x, classes)  hot = Cast<to = 1>(same)  y = MatMul(hot, table) }"""
ONE_HOT = """g (int64[n,1] x) => (float[n,1,3] y) <int64 depth = {5}> {
    hot = OneHot(x, depth, values)  y = MatMul(hot, table) }"""
LABELS = np.arange(-7, 8).reshape(-1, 1)


@pytest.mark.parametrize(
    ("classes", "weight", "is_gathered"),
    [([0, 1, 2, 3, 4], 1, True), ([0, 1, 2, 4, 3], 1, False), ([0, 1, 2, 3, 4], np.inf, False)],
)
def test_comparing_with_each_class_is_a_gather(classes, weight, is_gathered):
    table = normal(5, 3)
    table[2, 1] = weight
    model = with_weights(COMPARED, classes=np.int32(classes), table=table)
    steps = steps_of(model, x=LABELS.astype(np.int32))
    assert ("Gather" in [step.op for step in steps]) == is_gathered


@pytest.mark.parametrize(("values", "is_gathered"), [([0, 1], True), ([0.1, 1], False)])
def test_a_one_hot_is_a_gather(values, is_gathered):
    model = with_weights(ONE_HOT, values=np.float32(values), table=normal(5, 3))
    assert ("Gather" in [step.op for step in steps_of(model, x=LABELS)]) == is_gathered
