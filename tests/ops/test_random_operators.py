import math
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import planish
from support import from_text, one_node, run
from support.onnx_text import function, network

DRAWS = 40_000
# A sound generator's Kolmogorov-Smirnov distance exceeds this once in a thousand seeds.
FARTHEST = 1.95 / math.sqrt(DRAWS)


def draw(op, *inputs, **attributes):
    return run(*one_node(op, *inputs, seed=1.0, opset=22, **attributes))["y0"]


def distance_from_uniform(values):
    return np.abs(np.sort(values.ravel()) - (np.arange(values.size) + 0.5) / values.size).max()


def test_uniform():
    values = draw("RandomUniform", shape=[DRAWS // 2, 2], low=-3.0, high=5.0)
    assert values.dtype == np.float32
    assert distance_from_uniform((values + 3) / 8) < FARTHEST


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_draws_never_round_up_to_one(dtype):
    values = draw("RandomUniformLike", np.zeros(DRAWS, dtype))
    assert values.dtype == dtype
    assert 0.99 < float(values.max()) < 1


def test_normal():
    values = draw("RandomNormalLike", np.zeros(DRAWS, np.int8), dtype=TensorProto.DOUBLE, mean=2.0, scale=3.0)
    assert (
        distance_from_uniform(np.array([math.erfc((2 - x) / 3 / math.sqrt(2)) / 2 for x in values]))
        < FARTHEST
    )
    assert abs(np.corrcoef(values[::2], values[1::2])[0, 1]) < 0.03


def test_bernoulli():
    values = draw("Bernoulli", np.tile(np.float32([0, 0.3, 1]), (DRAWS, 1)), dtype=TensorProto.BOOL)
    assert values.dtype == bool
    assert list(values.mean(0)) == [0, pytest.approx(0.3, abs=0.01), 1]


def test_multinomial():
    logits = np.float32([[1000, -np.inf, 1000 + math.log(3)], [-np.inf, np.inf, 0]])
    values = draw("Multinomial", logits, sample_size=DRAWS)
    assert list(np.bincount(values[0]) / DRAWS) == [
        pytest.approx(0.25, abs=0.01),
        0,
        pytest.approx(0.75, abs=0.01),
    ]
    assert (values[1] == 1).all()


def test_multinomial_after_an_old_slice(optimize):
    text = "g (float[n,6] x) => (y) { s = Slice <starts=[0], ends=[3], axes=[1]> (x) y = Multinomial(s) }"
    y = run(from_text(text, opset=9), {"x": np.zeros((200, 6), np.float32)}, optimize=optimize)["y"]
    assert (y.dtype, y.shape, set(y.flat)) == (np.int32, (200, 1), {0, 1, 2})


def test_noise_is_neither_folded_nor_shared(optimize):
    text = """g (float[1,4] x) => (y, z) {
        zeros = ConstantOfShape(shape)
        a = RandomNormalLike(zeros)
        b = RandomNormalLike(zeros)
        y = Add(a, x)
        z = Add(b, x)
    }"""
    context = planish.build(from_text(text, {"shape": [1, 4]}), optimize=optimize).context()
    runs = [context.run({"x": np.zeros((1, 4), np.float32)}) for _ in range(2)]
    assert len({value for outputs in runs for array in outputs.values() for value in array.flat}) == 16


def test_each_call_of_a_nested_function_draws_its_own_noise(optimize):
    calls = network(
        "g (float[4] x) => (y, z) { y = local.Outer(x) z = local.Outer(x) }"
        + function("Outer (a) => (b) { b = local.Inner(a) }")
        + function("Inner (a) => (b) { b = RandomNormalLike(a) }")
    )
    outputs = planish.build(calls, optimize=optimize).run({"x": np.zeros(4, np.float32)})
    assert len({*outputs["y"], *outputs["z"]}) == 8


def test_composed_networks_draw_their_own_noise(optimize):
    first, second = (network(f"g (float[4] x) => ({y}) {{ {y} = RandomNormalLike(x) }}") for y in "yz")
    outputs = planish.build(first.compose(second, {}), optimize=optimize).run({"x": np.zeros(4, np.float32)})
    assert len({*outputs["y"], *outputs["z"]}) == 8


def test_a_seed_fixes_the_series_of_runs():
    model, _ = one_node("RandomUniform", shape=[3], seed=5.0)
    contexts = [planish.build(model, optimize=optimize).context() for optimize in (True, False)]
    first, second = ([context.run({})["y0"].tolist() for _ in range(2)] for context in contexts)
    assert first == second
    assert first[0] != first[1]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("RandomNormal", [], {"shape": [2, -1]}, "would have the shape"),
        ("RandomUniformLike", [np.zeros(2, np.int32)], {}, "floating-point"),
        ("Multinomial", [np.zeros((2, 0), np.float32)], {}, "no classes"),
        ("Multinomial", [np.float32([[0, np.nan]])], {}, "NaN"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(planish.Error, match=message):
        draw(op, *inputs, **attributes)


def test_concurrent_callers_of_an_engine_draw_from_one_series():
    model, _ = one_node("RandomNormal", shape=[1 << 14], seed=5.0)
    engine = planish.build(model)
    with ThreadPoolExecutor(4) as pool:
        draws = list(pool.map(lambda _: engine.run({})["y0"][:4].tobytes(), range(100)))
    alone = engine.context()
    assert sorted(draws) == sorted(alone.run({})["y0"][:4].tobytes() for _ in range(100))
