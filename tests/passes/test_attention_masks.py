"""Masks of queries by keys that exports build from vectors, which attention then reads in their place."""

import numpy as np
import pytest

import planish
from support import assert_close, from_text, normal, run

GRAPH = """g (float[b,2,t,8] q, float[b,2,8,n] k, float[b,2,n,8] v, int64[b,n] padding, int64 offset)
    => (y) {{
    keys = Shape<start = 3>(k)  key_count = Squeeze(keys)
    queries = Shape<start = 2, end = 3>(q)  query_count = Squeeze(queries)
    from_zero = Range(zero, key_count, one)  columns = Add(from_zero, offset)
    counted = Range(zero, query_count, one)  past = Sub(key_count, query_count)
    own = Add(counted, past)  shifted = Add(own, offset)  rows = Unsqueeze(shifted, last)
    window = Sub(rows, twenty)
    picked = Gather<axis = 1>(padding, from_zero)  padded = Unsqueeze(picked, middle)
    live = Cast<to = 9>(padded)
    whole = Concat<axis = 0>(ones, queries, keys)
    {mask}
    scores = MatMul(q, k)  masked = Add(scores, mask)  weights = Softmax(masked)
    {guard}
}}"""
GUARDS = {
    "plain": "y = MatMul(weights, v)",
    "guarded": "bad = IsNaN(weights)  kept = Where(bad, nothing, weights)  y = MatMul(kept, v)",
}
SAME_FOR_ALL_QUERIES = {
    "expanded": """wide = Expand(padded, whole)  floats = Cast<to = 1>(wide)  inverted = Sub(unit, floats)
        is_hidden = Cast<to = 9>(inverted)  mask = Where(is_hidden, low, inverted)""",
    "every query": """column = Unsqueeze(counted, last)  all = GreaterOrEqual(column, zero)
        both = And(all, live)
        mask = Where(both, nothing, low)""",
}
RANGES = {
    "causal": "seen = LessOrEqual(columns, rows)  mask = Where(seen, nothing, low)",
    "strict": "seen = Greater(rows, columns)  mask = Where(seen, nothing, low)",
    "from the diagonal": "seen = GreaterOrEqual(columns, rows)  mask = Where(seen, nothing, low)",
    "padded": """seen = GreaterOrEqual(rows, columns)  both = And(seen, live)
        mask = Where(both, nothing, low)""",
    "window": """seen = LessOrEqual(columns, rows)  near = Greater(columns, window)  band = And(seen, near)
        both = And(live, band)  mask = Where(both, nothing, low)""",
    "inverted": """future = Greater(columns, rows)  far = Less(columns, window)  dead = Not(live)
        outside = Or(future, far)  wide = Expand(outside, whole)  either = Or(wide, dead)
        mask = Where(either, low, nothing)""",
    "lower triangle": """full = Expand(unit, whole)  low_half = Trilu<upper = 0>(full, past)
        unseen = Equal(low_half, nothing)  mask = Where(unseen, low, nothing)""",
    "upper triangle": "full = Expand(low, whole)  mask = Trilu(full, one)",
    "padded triangle": """full = Expand(live, whole)  seen = Trilu<upper = 0>(full, past)
        mask = Where(seen, nothing, low)""",
    "sliced": """seen = LessOrEqual(columns, rows)  raised = Unsqueeze(seen, leading)
        cut = Slice(raised, start, keys, last)  mask = Where(cut, nothing, low)""",
    "summed": """seen = LessOrEqual(columns, rows)  causal = Where(seen, nothing, low)
        blanks = Where(live, nothing, low)  mask = Add(causal, blanks)""",
    "summed, after a cache": """square = Concat<axis = 0>(queries, queries)  full = Expand(low, square)
        column = Unsqueeze(counted, last)  seen = LessOrEqual(counted, column)
        fresh = Where(seen, nothing, full)  cached = Sub(keys, queries)
        before = Concat<axis = 0>(queries, cached)
        old = ConstantOfShape(before)  causal = Concat<axis = 1>(old, fresh)
        floats = Cast<to = 1>(padded)  inverted = Sub(unit, floats)  is_hidden = Cast<to = 9>(inverted)
        blanks = Where(is_hidden, low, inverted)  mask = Add(blanks, causal)""",
    "multiplied": """full = Expand(finite, whole)  upper = Trilu(full, one)  future = Greater(columns, rows)
        factor = Cast<to = 1>(future)  causal = Mul(upper, factor)  floats = Cast<to = 1>(padded)
        sum = Add(causal, floats)  is_blank = Equal(sum, nothing)  mask = Where(is_blank, low, causal)""",
}
OTHERS = {
    "mild": "seen = LessOrEqual(columns, rows)  mask = Where(seen, nothing, unit)",
    "either side": """seen = LessOrEqual(columns, window)  after = Greater(columns, rows)
        either = Or(seen, after)
        all = Or(either, live)  mask = Where(all, nothing, low)""",
    "in twos": """doubled = Add(columns, columns)  seen = LessOrEqual(doubled, rows)
        mask = Where(seen, nothing, low)""",
    "some queries": """some = GreaterOrEqual(rows, twenty)  both = And(some, live)
        mask = Where(both, nothing, low)""",
    "summed with anything": """seen = LessOrEqual(columns, rows)  causal = Where(seen, nothing, low)
        floats = Cast<to = 1>(padded)  lift = Neg(low)  raised = Mul(floats, lift)
        mask = Add(causal, raised)""",
}
MASKS = SAME_FOR_ALL_QUERIES | RANGES | OTHERS


def model(name, guard="plain", low=-3e38):
    numbers = {"zero": 0, "one": 1, "twenty": 20, "last": [-1], "middle": [1, 2], "ones": [1, 1]}
    floats = {"nothing": np.float32(0), "unit": np.float32(1), "low": np.float32(low)}
    floats["finite"] = np.float32(-3e38)
    graph = GRAPH.format(mask=MASKS[name], guard=GUARDS[guard])
    return from_text(graph, numbers | floats | {"leading": [0, 1], "start": [0]})


def inputs(queries, keys):
    """One sequence has no padding, one has it on the left, one has holes, and one has nothing else."""
    padding = np.int64([np.ones(keys), np.arange(keys) >= keys // 2, np.arange(keys) % 3 > 0, np.zeros(keys)])
    tensors = {"q": normal(4, 2, queries, 8), "k": normal(4, 2, 8, keys), "v": normal(4, 2, keys, 8)}
    return tensors | {"padding": padding, "offset": np.array(3)}


@pytest.mark.parametrize(("guard", "low"), [("plain", -3e38), ("plain", -np.inf), ("guarded", -np.inf)])
@pytest.mark.parametrize("name", MASKS)
def test_answers_stay_the_same(name, guard, low):
    engine = planish.build(model(name, guard, low))
    for sizes in ((1, 1), (1, 70), (4, 300), (30, 30), (45, 200), (9, 1)):
        if sizes[0] > sizes[1] and "cache" in name:
            continue
        given = inputs(*sizes)
        assert_close(engine.run(given), run(model(name, guard, low), given, optimize=False), where=str(sizes))


@pytest.mark.parametrize("name", MASKS)
def test_memory_is_linear_where_the_mask_has_a_structure(name):
    steps = planish.profile(planish.build(model(name)), inputs(45, 200), runs=1).steps
    has_square = any(shape[-2:] == (45, 200) for step in steps for shape in step.output_shapes)
    assert has_square == (name in OTHERS)


SCATTER = """g (float[r,c] x) => (y) {{
    shape = Shape(x)  height = Gather(shape, zero)  width = Gather(shape, one)
    rows = Range(zero, height, one)  columns = Range(zero, width, one)  upright = Unsqueeze(rows, last)
    reversed = Slice(columns, last, far, first, last)
    i = Expand(upright, shape)  j = Expand({columns}, shape)  ii = Unsqueeze(i, last)  jj = Unsqueeze(j, last)
    indices = Concat<axis = -1>({order})  updates = Exp(x)
    y = ScatterND{attributes}(x, indices, updates)
}}"""


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ({}, False),
        ({"order": "jj, ii"}, True),
        ({"columns": "reversed"}, True),
        ({"attributes": '<reduction = "add">'}, True),
    ],
)
def test_a_scatter_of_every_position_in_order_is_its_updates(change, stays):
    text = SCATTER.format(**{"columns": "columns", "order": "ii, jj", "attributes": ""} | change)
    scatter = from_text(text, {"zero": 0, "one": 1, "last": [-1], "first": [0], "far": [-(2**62)]})
    given = {"x": normal(5, 5)}
    engine = planish.build(scatter)
    assert_close(engine.run(given), run(scatter, given, optimize=False))
    kernels = [step.kernel for step in planish.profile(engine, given, runs=1).steps]
    assert any("scatter" in kernel for kernel in kernels) == stays
