"""If, Loop, Scan, sequences and optionals."""

import numpy as np
import pytest

import planish
from support import assert_close, assert_runtimes_agree, from_text, run
from support.arrays import counting, ints

TRUE = np.bool_(True)
FALSE = np.bool_(False)


def engines_of(model):
    engine = planish.build(model)
    return [planish.build(model, optimize=False), engine, planish.load(engine.serialize())]


def check(graph, *runs, opset=21):
    """Each run is the inputs in order, and the outputs expected."""
    for engine in engines_of(from_text(graph, opset=opset)):
        for inputs, expected in runs:
            feeds = {info.name: value for info, value in zip(engine.inputs, inputs, strict=True)}
            assert_close(list(engine.run(feeds).values()), expected, 0)


def test_branches_see_a_capture_whose_node_is_removed():
    x = counting(4)
    check(
        """g (bool c, float[4] x) => (y) {
            t = Cast<to=1>(x)
            y = If(c) <then_branch = a () => (r) { r = Add(t, t) },
                else_branch = b () => (s) { s = Identity(t) }>
        }""",
        ([TRUE, x], [2 * x]),
        ([FALSE, x], [x]),
    )


@pytest.mark.parametrize(("channels", "sizes"), [("C", [1, 3, 1]), ("1", [1]), ("3", [3])])
def test_branches_may_differ_in_rank(channels, sizes):
    check(
        """g (float[N,CHANNELS,H,W] x) => (y, shape) <int64[1] one = {1}> {
            sizes = Shape(x)
            channels = Gather(sizes, one)
            c = Equal(channels, one)
            y = If(c) <then_branch = a () => (r) { r = Squeeze<axes=[1]>(x) },
                else_branch = b () => (s) { s = Identity(x) }>
            shape = Shape(y)
        }""".replace("CHANNELS", channels),
        *[
            ([counting(2, c, 2, 2)], [counting(*shape), ints(*shape)])
            for c in sizes
            for shape in [(2, 2, 2) if c == 1 else (2, c, 2, 2)]
        ],
        opset=11,
    )


def two_branches(then_node, else_node):
    return from_text(f"""g (bool c, float[3] x) => (y) <int64[1] zero = {{0}}> {{
        y = If(c) <then_branch = a () => (r) {{ r = {then_node} }},
            else_branch = b () => (s) {{ s = {else_node} }}>
    }}""")


def test_an_invalid_branch_fails_only_the_runs_that_take_it():
    for engine in engines_of(two_branches("Squeeze(x, zero)", "Add(x, x)")):
        with pytest.raises(planish.Error, match="cannot remove") as caught:
            engine.run({"c": TRUE, "x": counting(3)})
        assert caught.value.diagnostics[0].op == "Squeeze"
        assert_close([engine.run({"c": FALSE, "x": counting(3)})["y"]], [2 * counting(3)])


@pytest.mark.parametrize(
    ("then_node", "else_node", "message"),
    [
        ("Squeeze(x, zero)", "Squeeze(x, zero)", "cannot remove"),
        ("Frobnicate(x)", "Identity(x)", "no such operator"),
        ("Shape(x)", "Identity(x)", "must be the same"),
    ],
)
def test_hopeless_branches_fail_the_build(then_node, else_node, message):
    with pytest.raises(planish.Error, match=message):
        planish.build(two_branches(then_node, else_node))


def test_the_turn_number_is_a_scalar():
    check(
        """g (int64 n) => (turns) {
            turns = Loop(n, "") <body = b (int64 i, bool c) => (d, t) { d = Identity(c) t = Identity(i) }>
        }""",
        ([np.int64(3)], [ints(0, 1, 2)]),
        ([np.int64(0)], [ints()]),
        ([np.int64(-1)], [ints()]),
    )


@pytest.mark.parametrize(("controls", "turns"), [('n, ""', 5), ("n, go", 3), ('"", go', 3), ("n, stop", 0)])
def test_what_ends_a_loop(controls, turns):
    check(
        """g (int64 n) => (turns) <int64 two = {2}, bool go = {1}, bool stop = {0}> {
            turns = Loop(CONTROLS) <body = b (int64 i, bool c) => (d, t) { d = Less(i, two) t = Identity(i) }>
        }""".replace("CONTROLS", controls),
        ([np.int64(5)], [np.arange(turns)]),
    )


def test_carried_values_may_grow_and_trade_places():
    x = counting(1, 2)
    check(
        """g (int64 n, float[1,2] x) => (sizes, last_a, last_b, rows) {
            last_a, last_b, rows = Loop(n, "", x, x)
                <body = body (int64 i, bool c, a, b) => (d, next_a, next_b, size) {
                d = Identity(c)
                next_a = Identity(b)
                next_b = Concat<axis=0>(a, b)
                size = Size(a)
            }>
            sizes = Shape(last_a)
        }""",
        ([np.int64(0), x], [ints(1, 2), x, x, ints()]),
        ([np.int64(4), x], [ints(5, 2), np.tile(x, (5, 1)), np.tile(x, (8, 1)), ints(2, 2, 4, 6)]),
    )


def test_a_carried_value_may_change_rank():
    check(
        """g (int64 n, float[2] x) => (shape) <int64[1] zero = {0}> {
            y = Loop(n, "", x)
                <body = b (int64 i, bool c, a) => (d, r) { d = Identity(c) r = Unsqueeze(a, zero) }>
            shape = Shape(y)
        }""",
        ([np.int64(2), counting(2)], [ints(1, 1, 2)]),
        ([np.int64(0), counting(2)], [ints(2)]),
    )


def test_results_of_no_turns_have_the_shape_that_a_turn_would_give():
    check(
        """g (int64 n, float[m,3] x) => (y, shape) {
            y = Loop(n, "") <body = b (int64 i, bool c) => (d, r) { d = Identity(c) r = Transpose(x) }>
            shape = Shape(y)
        }""",
        ([np.int64(0), counting(2, 3)], [counting(0, 3, 2), ints(0, 3, 2)]),
    )


def test_a_scan_output_may_not_change_shape():
    model = from_text("""g (int64 n) => (y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(n, "") <body = b (int64 i, bool c) => (d, r) { d = Identity(c) r = Range(zero, i, one) }>
    }""")
    with pytest.raises(planish.Error, match=r"cannot join \[0\] and \[1\]"):
        planish.build(model).run({"n": np.int64(2)})


def test_deeply_nested_loops_build_and_capture_from_the_top():
    depth = 14
    inner = f"r{depth} = Concat<axis=0>(a{depth}, x)"
    for level in reversed(range(depth)):
        k = level + 1
        inner = f"""r{level} = Loop(n, "", a{level})
            <body = b (int64 i{k}, bool c{k}, a{k}) => (d{k}, r{k}) {{
            d{k} = Identity(c{k}) {inner} }}>"""
    check(
        f"g (int64 n, float[1] a0, float[1] x) => (r0) {{ {inner} }}",
        ([np.int64(1), counting(1), counting(1) + 1], [counting(2)]),
    )


def test_a_loop_stops_at_the_timeout():
    model = from_text("""g (bool go) => (y) {
        y = Loop("", go, go) <body = b (int64 i, bool c, a) => (d, r) { d = Identity(c) r = Not(a) }>
    }""")
    with pytest.raises(planish.Error) as caught:
        planish.build(model).context().run({"go": TRUE}, timeout=0.01)
    assert caught.value.code == "timeout"


def test_a_sequence_built_in_a_loop_keeps_its_rank():
    graph = """g (int64 n, float[m,2] x) => (y) <int64[1] zero = {0}> {
        empty = SequenceEmpty()
        all = Loop(n, "", empty) <body = b (int64 i, bool c, before) => (d, after) {
            d = Identity(c)
            end = Unsqueeze(i, zero)
            part = Slice(x, zero, end)
            after = SequenceInsert(before, part)
        }>
        y = ConcatFromSequence<axis=0>(all)
    }"""
    x = counting(3, 2)
    check(graph, ([np.int64(4), x], [np.concatenate([x[:i] for i in range(4)])]))
    assert planish.build(from_text(graph)).outputs[0].shape[1] == 2


def test_scan_along_any_axis_in_either_direction():
    x = counting(2, 3)
    check(
        """g (float[n] start, float[n,t] x) => (total, sums) {
            total, sums = Scan(start, x) <
                num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
                scan_output_axes=[1], scan_output_directions=[1],
                body = b (a, column) => (r, s) { r = Add(a, column) s = Identity(r) }>
        }""",
        ([np.zeros(2, np.float32), x], [x.sum(1), x[:, ::-1].cumsum(1)[:, ::-1]]),
        ([counting(2), counting(2, 0)], [counting(2), counting(2, 0)]),
    )


def test_batched_scan_heeds_lengths():
    check(
        """g (int64[n] lengths, float[n,1] start, float[n,t,1] x, float[1] k) => (total, sums) {
            total, sums = Scan(lengths, start, x) <num_scan_inputs=1, directions=[1],
                body = b (a, item) => (r, s) { r = Add(a, item) s = Mul(r, k) }>
        }""",
        (
            [ints(3, 2, 0), np.zeros((3, 1), np.float32), counting(3, 3, 1), np.float32([2])],
            [np.float32([[3], [7], [0]]), np.float32([[4, 6, 6], [8, 14, 0], [0, 0, 0]])[..., None]],
        ),
        opset=8,
    )


def test_sequence_map_takes_items_of_any_shape():
    check(
        """g (seq(float[?]) items, float[1] x) => (joined, sizes) {
            joined, sizes = SequenceMap(items, x)
                <body = b (item, y) => (r, s) { r = Concat<axis=0>(y, item) s = Size(r) }>
        }""",
        (
            [[counting(1), counting(0)], np.float32([7])],
            [[np.float32([7, 0]), np.float32([7])], [np.int64(2), np.int64(1)]],
        ),
        ([[], np.float32([7])], [[], []]),
    )


@pytest.mark.parametrize("rows", ["3", "n"])
def test_sequences_agree_whether_or_not_their_items_are_known(rows):
    x = counting(3, 2)
    check(
        """g (float[ROWS,2] x) => (last, count, stacked, fewer) <int64 minus_one = {-1}> {
            rows = SplitToSequence<keepdims=0>(x)
            last = SequenceAt(rows, minus_one)
            more = SequenceInsert(rows, last, minus_one)
            count = SequenceLength(more)
            stacked = ConcatFromSequence<axis=-1, new_axis=1>(more)
            fewer = SequenceErase(rows)
        }""".replace("ROWS", rows),
        ([x], [x[2], np.int64(4), x[[0, 1, 2, 2]].T, [x[0], x[1]]]),
    )


@pytest.mark.parametrize(
    "node", ["SequenceAt(items, at)", "SequenceErase(items, at)", "SequenceInsert(items, at, at)"]
)
def test_positions_are_checked(node):
    engine = planish.build(from_text(f"g (seq(int64) items, int64 at) => (y) {{ y = {node} }}"))
    for at in (-2, 2):
        with pytest.raises(planish.Error, match="no position"):
            engine.run({"items": [np.int64(0)], "at": np.int64(at)})


def test_optionals():
    x = counting(2)
    check(
        """g (optional(float[2]) maybe, float[2] x) => (y) {
            c = OptionalHasElement(maybe)
            y = If(c) <then_branch = a () => (r) { v = OptionalGetElement(maybe) r = Add(v, x) },
                else_branch = b () => (s) { s = Identity(x) }>
        }""",
        ([None, x], [x]),
        ([x, x], [2 * x]),
        ([None, x], [x]),
    )
    with pytest.raises(planish.Error, match="optional is empty"):
        planish.build(from_text("g (optional(float[2]) x) => (y) { y = OptionalGetElement(x) }")).run(
            {"x": None}
        )


def test_a_shape_computed_in_floats_follows_the_input():
    check(
        """g (float[1,L,8] x) => (y) <int64[1] one = {1}, int64[1] eight = {8}> {
            length = Shape<start=1, end=2>(x)
            real = Cast<to=1>(length)
            root = Sqrt(real)
            side = Cast<to=7>(root)
            target = Concat<axis=0>(one, side, side, eight)
            y = Reshape(x, target)
        }""",
        *[([counting(1, side * side, 8)], [counting(1, side, side, 8)]) for side in (4, 3, 4)],
    )


def collecting(body):
    return from_text(f"""g (int64 n, float[2] x) => (items, others) {{
      first = SequenceConstruct(x)
      items, others = Loop(n, , first, first)<body = b (int64 i, bool go, seq(float[]) s, seq(float[]) u)
          => (bool on, seq(float[]) t, seq(float[]) v) {{
        on = Identity(go)  k = Cast<to=1>(i)  item = Mul(x, k)  {body} }}> }}""")


@pytest.mark.parametrize("turns", [0, 1, 4])
@pytest.mark.parametrize(
    "body",
    [
        "r = SequenceInsert(s, item)  t = SequenceInsert(r, k)  v = SequenceInsert(u, item, i)",
        "last = SequenceAt(s, i)  t = SequenceInsert(s, item)  v = SequenceInsert(u, last)",
        "t = SequenceInsert(s, item)  v = SequenceInsert(s, k)",
        "t = SequenceInsert(u, item)  v = SequenceInsert(s, k)",
        "t = SequenceInsert(s, item)  v = Identity(t)",
    ],
)
def test_a_loop_collects_a_sequence(body, turns):
    assert_runtimes_agree(collecting(body), {"n": np.array(turns), "x": np.float32([1, 2])})


def test_a_loop_collects_more_items_than_copying_would_allow(optimize):
    inputs = {"n": np.array(50_000), "x": np.float32([1, 2])}
    items = run(collecting("t = SequenceInsert(s, item)  v = Identity(u)"), inputs, optimize=optimize)[
        "items"
    ]
    np.testing.assert_array_equal(items[1:], np.arange(50_000)[:, None] * [1, 2])
