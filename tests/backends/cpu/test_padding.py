"""Padded batches: tokens that reach no output are skipped, and no answer changes."""

import numpy as np
import pytest

import planish
from support import assert_close, from_text, normal

WIDTH, HEADS, TOKENS = 256, 8, 12
LOWEST = np.finfo(np.float32).min

MASKS = np.array(
    [
        [int(bit) for bit in row]
        for row in ["111111111111", "111100000000", "100000000000", "000000011111", "101001100000", "0" * 12]
    ]
)

POOLINGS = {
    "first token": "y = Gather <axis = 1> (h2, zero)",
    "first tokens": "y = Slice(h2, start, two, second)",
    "last token": "y = Slice(h2, last, far, second)",
    "masked mean": """column = Unsqueeze(keep, two)  sizes = Shape(h2)  spread = Expand(column, sizes)
        kept = Mul(h2, spread)  y = ReduceSum(kept, second)""",
    "mean by a product": "row = Unsqueeze(keep, second)  y = MatMul(row, h2)",
    "masked maximum": """column = Unsqueeze(keep, two)  is_kept = Cast <to = 9> (column)
        kept = Where(is_kept, h2, hidden)  y = ReduceMax(kept, second)""",
}
POOLINGS_OF_PADDING = {
    "every token": "y = Identity(h2)",
    "plain mean": "y = ReduceMean(h2, second)",
    "an inner layer too": """first = Gather <axis = 1> (h2, zero)  all = ReduceSum(h1, second)
        y = Add(first, all)""",
}


def layer(i):
    def heads(name, order):
        return f"""{name}a{i} = MatMul(h{i}, w{name}{i})  {name}b{i} = Reshape({name}a{i}, split)
            {name}{i} = Transpose <perm = {order}> ({name}b{i})"""

    return f"""{heads("q", [0, 2, 1, 3])} {heads("k", [0, 2, 3, 1])} {heads("v", [0, 2, 1, 3])}
        s{i} = MatMul(q{i}, k{i})  m{i} = Add(s{i}, bias)  p{i} = Softmax(m{i})  a{i} = MatMul(p{i}, v{i})
        t{i} = Transpose <perm = [0, 2, 1, 3]> (a{i})  j{i} = Reshape(t{i}, join)  o{i} = MatMul(j{i}, wo{i})
        r{i} = Add(o{i}, h{i})  h{i + 1} = LayerNormalization <epsilon = 0.0> (r{i}, gain)"""


def encoder(pooling, key_scale=1):
    constants = {
        f"w{name}{i}": normal(WIDTH, WIDTH, seed=4 * i + seed) * (key_scale if name == "k" else 1) / 24
        for i in range(2)
        for seed, name in enumerate("qkvo")
    }
    constants |= {"gain": np.ones(WIDTH, np.float32), "hidden": np.float32(-9), "zero": 0}
    constants |= {"split": [0, 0, HEADS, -1], "join": [0, 0, -1], "far": [2**62]}
    constants |= {"start": [0], "second": [1], "two": [2], "last": [-1]}
    inputs = f"float[b,t,{WIDTH}] x, float[b,h,q,t] bias, float[b,t] keep"
    body = f"h0 = LayerNormalization(x, gain) {layer(0)} {layer(1)} {pooling}"
    return from_text(f"g ({inputs}) => (y) {{ {body} }}", constants)


def padded(masks=MASKS, depth=LOWEST, is_causal=False):
    is_seen = masks[:, None, None, :] * (np.tri(TOKENS) if is_causal else 1)
    return {
        "x": normal(len(masks), TOKENS, WIDTH),
        "bias": np.where(is_seen, 0, depth).astype(np.float32),
        "keep": masks.astype(np.float32),
    }


def check(model, *runs):
    """Against the reference kernels, in contexts whose memory holds the NaN of an earlier run."""
    engine, reference = planish.build(model), planish.build(model, optimize=False)
    unpaired = planish.build(model, disable=["cpu-pairs"])
    whole = planish.build(model, disable=["cpu-padding"])
    for inputs in runs:
        results = []
        for threads in (1, 3):
            context = engine.context(threads=threads)
            context.run(inputs | {"x": np.full_like(inputs["x"], np.nan)})
            results.append(context.run(inputs)["y"])
        np.testing.assert_array_equal(*results)
        assert_close(results[0], unpaired.run(inputs)["y"])
        assert_close(results[0], whole.run(inputs)["y"])
        assert_close(results[0], reference.run(inputs)["y"])
    return [step.kernel for step in planish.profile(engine, runs[0], runs=1).steps]


@pytest.mark.parametrize("pooling", POOLINGS)
def test_masks_of_every_shape_and_depth_keep_their_answers(pooling):
    # A row that is masked throughout rounds its scores at the depth of the mask, unless that swallows them.
    runs = [padded(MASKS[:-1], depth) for depth in (-3, -1e4, -1e9)]
    runs += [padded(MASKS, depth, is_causal) for depth in (LOWEST, -np.inf) for is_causal in (False, True)]
    assert "live tokens" in check(encoder(POOLINGS[pooling]), *runs)


@pytest.mark.parametrize("pooling", POOLINGS_OF_PADDING)
def test_padding_that_reaches_an_output_is_computed(pooling):
    check(encoder(POOLINGS_OF_PADDING[pooling]), padded())


def test_the_weights_of_a_mean_need_not_be_the_mask():
    check(
        encoder(POOLINGS["masked mean"]), padded() | {"keep": normal(*MASKS.shape) * MASKS[::-1].astype("f")}
    )


def test_a_finite_mask_hides_nothing_from_scores_that_can_outweigh_it():
    model = encoder(POOLINGS["first token"], key_scale=1e5)
    inputs = padded(MASKS[:-1], -1e4)
    expected = planish.build(model, disable=["cpu-padding"]).run(inputs)["y"]
    np.testing.assert_array_equal(planish.build(model).run(inputs)["y"], expected)


def test_nan_in_the_padding_spreads_as_the_model_says():
    inputs = padded()
    inputs["x"][1, -1, 0] = np.nan
    check(encoder(POOLINGS["first token"]), inputs)


@pytest.mark.parametrize("pooling", ["first token", "masked mean"])
def test_operands_that_are_broadcast(pooling):
    inputs = padded(MASKS[1:4])
    smaller = [{"x": inputs["x"][:1]}, {"bias": inputs["bias"][:1]}, {"keep": inputs["keep"][:1]}]
    smaller += [
        {"bias": inputs["bias"][..., :1]},
        {"keep": inputs["keep"][:, :1]},
        {"x": inputs["x"][:0]} | {"bias": inputs["bias"][:0], "keep": inputs["keep"][:0]},
    ]
    model = encoder(POOLINGS[pooling])
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if dim.dim_param:
                dim.dim_param = f"{value.name}{axis}"
    check(model, *(inputs | change for change in smaller))
