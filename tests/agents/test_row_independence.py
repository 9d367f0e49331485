"""Agents never affect each other: each model below must give what its rows give alone."""

import logging

import numpy as np
import pytest

import planish
from planish import agents
from support import assert_close, from_text, normal
from support.agents import dynamic, random_rows
from support.onnx_text import refusal

CONSTANTS = {
    "w": normal(4, 4),
    "v": normal(4),
    "kernel": normal(2, 3, 2),
    "gates": normal(1, 16, 4),
    "scale": np.float32(0.01),
    "zero": np.int64(0),
    "one": np.int64(1),
} | {
    name: np.int64(values)
    for name, values in {
        "first": [0],
        "second": [1],
        "last": [-1],
        "far": [2**62],
        "far_back": [-(2**62)],
        "rows_of_4": [-1, 4],
        "rows_of_12": [-1, 12],
        "as_input": [-1, 3, 4],
        "by_3": [3, -1, 4],
        "one_by_12": [1, 12],
        "shift": [1, 0, 0, -1, 0, 0],
        "border": [0, 1, 0, 0, 1, 0],
    }.items()
}

# `x` is float[n,3,4].
INDEPENDENT = {
    "layer": "a = MatMul(x, w) b = Add(a, v) y = Softmax(b)",
    "attention": "t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) y = MatMul(s, x)",
    "flattened": "a = Reshape(x, rows_of_4) b = MatMul(a, w) y = Reshape(b, rows_of_12)",
    "batch in the middle": "a = Transpose<perm=[1,0,2]>(x) b = Reshape(a, rows_of_4) c = Reshape(b, by_3)"
    " y = Transpose<perm=[1,0,2]>(c)",
    "sizes": "s = Shape<end=1>(x) t = Concat<axis=0>(s, last) y = Reshape(x, t)",
    "zeros of the batch's size": "s = Shape(x) z = ConstantOfShape(s) y = Concat<axis=1>(x, z)",
    "reductions": "a = ReduceSum(x, second) b = CumSum(x, one) y = Sub(b, a)",
    "slice and pad": "a = Pad(x, border) y = Slice(a, last, far_back, second, last)",
    "convolution": "a = Conv(x, kernel) y = MaxPool<kernel_shape=[2]>(a)",
    "norm": "y = LayerNormalization(x, v)",
    "recurrent": "t = Transpose<perm=[1,0,2]>(x) all, h = LSTM<hidden_size=4>(t, gates, gates)"
    " y = Squeeze(h, first)",
    "static quantisation": "q = QuantizeLinear(x, scale) y = DequantizeLinear(q, scale)",
    "lookup": "i = ArgMax<axis=2>(x) y = Gather(w, i)",
}
DEPENDENT = {
    "dynamic quantisation": "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    "mean of the batch": "m = ReduceMean(x, first) y = Sub(x, m)",
    "mean of everything": "m = ReduceMean(x) y = Sub(x, m)",
    "softmax": "y = Softmax<axis=0>(x)",
    "running sum": "y = CumSum(x, zero)",
    "norm": "y = LayerNormalization<axis=0>(x, v)",
    "reversed": "y = Slice(x, last, far_back, first, last)",
    "shifted": "y = Pad(x, shift)",
    "first row": "f = Gather(x, zero) y = Add(x, f)",
    "size as a number": "s = Shape<end=1>(x) f = Cast<to=1>(s) y = Div(x, f)",
    "position": "s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) y = Cast<to=1>(r)",
    "all pairs": "a = Flatten(x) t = Transpose(a) s = MatMul(a, t) y = MatMul(s, a)",
    "interleaved": "a = Transpose<perm=[1,0,2]>(x) y = Reshape(a, as_input)",
    "added across rows": "a = Transpose<perm=[1,0,2]>(x) b = Reshape(a, rows_of_4) c = Reshape(x, rows_of_4)"
    " d = Add(c, b) y = Reshape(d, as_input)",
    "batch as time": "all = LSTM<hidden_size=4>(x, gates, gates) y = Squeeze(all, second)",
    "pool's indices": "m, y = MaxPool<kernel_shape=[2]>(x)",
    "no batch left": "y = ReduceSum<keepdims=0>(x, first)",
}


def model_of(body, batch="n"):
    return from_text(f"g (float[{batch},3,4] x) => (y) {{ {body} }}", CONSTANTS)


def assert_rows_run_as_if_alone(model, source=None):
    inferer = agents.builder(source or model).build_dynamic()
    alone = planish.build(model, optimize=False)
    rows = random_rows(inferer, range(6))
    for agent, answer in inferer.infer(rows).items():
        expected = alone.run({"x": rows[agent]["x"][None]})["y"]
        assert_close(answer["y"], expected[0] if len(expected) == 1 else expected)
    return inferer


@pytest.mark.parametrize("batch", ["n", 1])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_run_together(name, batch):
    inferer = assert_rows_run_as_if_alone(model_of(INDEPENDENT[name], batch))
    assert (inferer.row_by_row_reason, inferer.split(6)) == (None, [6])


@pytest.mark.parametrize("batch", ["n", 1])
@pytest.mark.parametrize("name", DEPENDENT)
def test_other_rows_run_one_at_a_time_and_say_so(name, batch, caplog):
    with caplog.at_level(logging.WARNING, "planish"):
        inferer = assert_rows_run_as_if_alone(model_of(DEPENDENT[name], batch))
    assert inferer.split(3) == [1, 1, 1]
    assert inferer.row_by_row_reason in caplog.text


def test_a_literal_batch_in_a_reshape_is_opened_in_models_and_engines(tmp_path):
    model = model_of("a = Reshape(x, one_by_12) y = Relu(a)", batch=1)
    planish.build(model).save(tmp_path / "engine")
    for source in (model, planish.parse(model), planish.build(model), tmp_path / "engine"):
        assert assert_rows_run_as_if_alone(model, source).split(6) == [6]


def test_a_batch_that_the_build_fixed_stays_fixed():
    model = model_of(INDEPENDENT["layer"])
    inferer = assert_rows_run_as_if_alone(model, planish.build(model, dims={"n": 1}))
    assert "fixes the batch" in inferer.row_by_row_reason


def test_one_random_draw_is_not_shared():
    inferer = dynamic("g (float[n,1] x) => (y) { r = RandomNormal<shape=[1,1]>() y = Add(x, r) }")
    assert len({row["y"].item() for row in inferer.infer({i: {"x": [0]} for i in range(5)}).values()}) == 5


def test_an_output_that_shrinks_is_an_error():
    inferer = dynamic("g (float[n,2] x) => (y) { b = Cast<to=9>(x) z = Not(b) y = NonZero(z) }")
    refusal("run_failed", inferer.infer, {1: {"x": [0, 1]}})
