"""What the fuzz targets found, and the faults of the same kinds."""

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, from_nodes, from_text, node, normal, one_node, run
from support.command import capped, command, command_json, saved
from support.operators import gives, refuses

CAPS = capped(AS=1 << 30, CPU=10)
BYTES = np.arange(64, dtype=np.uint8)
IMAGE = normal(1, 4, 4, 4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint32, np.uint64])
def test_indices_of_any_integer_type(dtype):
    x = normal(3, 4)
    gives(x[[2, 0, 1, 1]], "Gather", x, np.array([2, 0, 1, 1], dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_sequence_lengths_of_any_integer_type(dtype):
    def lstm(lengths):
        return one_node(
            "LSTM", normal(3, 2, 4), normal(1, 8, 4), normal(1, 8, 2), None, lengths, constant=[1, 2]
        )

    assert_close(run(*lstm(np.array([3, 1], dtype))), run(*lstm(np.int32([3, 1]))))


def test_sequence_lengths_are_integers():
    refuses("integer", "RNN", normal(3, 2, 4), normal(1, 2, 4), normal(1, 2, 2), None, np.float32([3, 1]))


def test_an_input_without_a_type_is_not_taken_for_floats():
    weights = normal(4, 4)
    engine = planish.build(from_text("g (x) => (y) { y = MatMul(x, w) }", {"w": weights}))
    assert_close(engine.run({"x": weights})["y"], weights @ weights)
    with pytest.raises(planish.Error, match="int8"):
        engine.run({"x": np.ones((4, 4), np.int8)})


def test_a_product_of_no_depth():
    gives(np.zeros((2, 3), np.float32), "MatMul", normal(2, 0), normal(0, 3))


# The CPU backend's own operators have attributes of these names, and rely on them.
FORGERIES = {
    "MatMul": ([normal(4, 4), normal(4, 4)], {}, {"perm0": [1, 0], "perm1": [7, 0]}),
    "Conv": ([IMAGE, normal(4, 4, 3, 3)], {"constant": [1]}, {"activation": [900.0, 0.0, 0.0]}),
    "MaxPool": ([BYTES.reshape(IMAGE.shape)], {"kernel_shape": [2, 2]}, {"encodings": [1.0]}),
    "InstanceNormalization": ([IMAGE, normal(4), normal(4)], {}, {"num_groups": 0}),
    "MatMulInteger": ([BYTES.reshape(8, 8)] * 2, {"constant": [1]}, {"group": 0, "kernel_shape": [3]}),
}


@pytest.mark.parametrize("op", FORGERIES)
def test_a_stray_attribute_does_not_reach_a_fast_kernel(op):
    inputs, options, stray = FORGERIES[op]
    refuses("has no attribute", op, *inputs, **options, **stray)


def test_a_stray_subgraph_is_refused():
    body = onnx.parser.parse_graph("b () => (z) { z = Identity(x0) }")
    stray = {"__extra": body}
    refuses("takes no subgraph named __extra", "Relu", normal(2), **stray)
    refuses(
        "takes no subgraph named __extra", "If", np.array(True), then_branch=body, else_branch=body, **stray
    )


def test_a_sequence_is_no_position(optimize):
    model = from_nodes([node("SequenceAt", "items items")], {"items": [np.int64([0])]})
    with pytest.raises(planish.Error, match="must be a tensor"):
        run(model, {"items": [np.int64([0])]}, optimize=optimize)


def test_an_empty_tensor_cannot_claim_an_endless_axis():
    refuses("limit of 2^24", "Unique", np.empty((0, 1 << 40), np.float32), axis=1)


def test_a_filter_far_wider_than_its_image_is_refused():
    options = {"mode": "linear", "antialias": 1, "coordinate_transformation_mode": "tf_crop_and_resize"}
    refuses("antialias", "Resize", normal(4), np.float32([0, 1e12]), np.float32([1e-12]), **options)


def doubling_string():
    nodes = [node("StringConcat", [f"v{i}", f"v{i}"], f"v{i + 1}") for i in range(40)]
    return from_nodes(nodes, {}, "v40", {"v0": np.array(["ab"])})


def strings_held_at_once():
    parts = [f"v{i}" for i in range(300)]
    nodes = [node("Expand", ["x", f"{part}_size"], part) for part in parts]
    sizes = {f"{part}_size": np.int64([200_000 + i]) for i, part in enumerate(parts)}
    return from_nodes([*nodes, node("SequenceConstruct", parts, "y")], {"x": np.array([""])}, "y", sizes)


GREEDY = {
    "Resize": lambda: from_text(
        'g (float[1,1,2,2] x) => (y) { y = Resize(x, "", scales) }', {"scales": np.float32([1, 1, 3e9, 1])}
    ),
    "folded Conv": lambda: from_text(
        "g () => (y) { y = Conv<pads = [0, 0, 0, 1000000000]>(x, x) }", {"x": IMAGE}
    ),
    "empty items": lambda: from_text("g (float[16000000,0] x) => (y) { y = SplitToSequence(x) }"),
    "empty items of strings": lambda: from_text("g (string[16000000,0] x) => (y) { y = SplitToSequence(x) }"),
    "strings held at once": strings_held_at_once,
    "doubling string": doubling_string,
    "repeated string": lambda: from_text(
        "g () => (y) { y = Tile(word, count) }", {"word": np.array(["a" * 100_000]), "count": [100_000]}
    ),
}


@pytest.mark.parametrize("name", GREEDY)
def test_the_workspace_is_met_before_memory_is_taken(name, tmp_path):
    path = saved(GREEDY[name](), tmp_path / "model.onnx")
    error = command_json("run", path, "--workspace", "16M", status=1, **CAPS)["error"]
    assert error["code"] == "workspace_exceeded"


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv(x, w)  y = Slice(c, bounds, bounds)",
        "p = Pad(x, pads)  y = Conv<pads = [1, 1, 1, 1]>(p, w)",
    ],
    ids=["bounds", "pads"],
)
def test_a_rewrite_passes_over_an_absurd_size(body, tmp_path):
    constants = {"w": normal(4, 4, 3, 3), "pads": [0, 0, 2**63 - 1, 0, 0, 0, 0, 0]}
    model = from_text(f"g (float[1,4,h,4] x, int64[1000000000] bounds) => (y) {{ {body} }}", constants)
    command("build", saved(model, tmp_path / "model.onnx"), "-o", tmp_path / "engine", **CAPS)
    assert planish.load(tmp_path / "engine").outputs[0].name == "y"


@pytest.mark.parametrize("shape", [f"16,16,8,{2**62}", f"{2**63 - 2},16,h,w", f"n,16,{2**63 - 1}"])
def test_an_input_that_cannot_exist_is_refused(shape):
    weights = normal(16, 16, *[3] * (shape.count(",") - 1))
    model = from_text(f"g (float[{shape}] x) => (y) {{ y = Conv(x, w) }}", {"w": weights})
    with pytest.raises(planish.Error, match=r'input "x".*2\^48'):
        planish.build(model)


def test_tuples_of_indices_cannot_be_endless():
    body = "i = Expand(zero, sizes)  y = GatherND<batch_dims = 1>(x, i)"
    model = from_text(f"g (float[2,2] x, int64 zero) => (y) {{ {body} }}", {"sizes": [2, 2**63 - 1]})
    with pytest.raises(planish.Error, match="GatherND"):
        planish.build(model)


@pytest.mark.parametrize(("blocks", "words"), [(0, "g_idx"), ([[0] * 32], "g_idx"), ([0], "out of range")])
def test_rows_choose_their_blocks_in_a_vector_of_their_own_length(blocks, words):
    operands = normal(32), BYTES.reshape(4, 2, 8), normal(4, 2), None, np.int32(blocks)
    refuses(words, "com.microsoft::MatMulNBits", *operands, K=32, N=4, block_size=16)


@pytest.mark.parametrize("is_rank_declared", [True, False])
def test_a_cache_needs_an_axis_of_tokens(is_rank_declared):
    rows, flat = normal(1, 3, 8), normal(4, 8)
    operands = rows, rows, rows, flat, flat, np.int32([2]), np.int32(3)
    options = {"num_heads": 1, "kv_num_heads": 1, "local_window_size": 2, "sliding_window_cache": 1}
    model, inputs = one_node("com.microsoft::GroupQueryAttention", *operands, **options)
    if not is_rank_declared:
        model.graph.input[3].type.tensor_type.ClearField("shape")
    with pytest.raises(planish.Error, match="GroupQueryAttention"):
        run(model, inputs)


# Each takes seconds at the least, and is the last step of its run.
LONG_NODES = [
    ("uint8[1,1,300,300]", "ConvInteger<pads = [0, 0, 200000, 0]>(x, x)"),
    ("double[1,1,300,300]", "Conv<pads = [0, 0, 200000, 0]>(x, x)"),
    ("double[1,1,400,400]", "ConvTranspose(x, x)"),
    ("double[3000,3000]", "MatMul(x, x)"),
    ("double[1,1,600,600]", "AveragePool<kernel_shape = [300, 300]>(x)"),
]


@pytest.mark.parametrize(("declared", "call"), LONG_NODES)
def test_a_timeout_stops_a_long_reference_kernel(declared, call):
    engine = planish.build(from_text(f"g ({declared} x) => (y) {{ y = {call} }}"), optimize=False)
    with pytest.raises(TimeoutError):
        engine.run({"x": np.ones(engine.inputs[0].shape, engine.inputs[0].dtype)}, timeout=0.05)


EMPTY_RESULTS = [
    "y, state = CausalConvWithState(x, taps)",
    "y = Softmax(x)",
    "y = LayerNormalization(x, none)",
    "y = InstanceNormalization(x, each, each)",
    "y = CumSum(x, last)",
    "y = Concat<axis = 2>(x, x)",
    "y = Gather<axis = 2>(x, no_indices)",
    "y = Transpose<perm = [1, 0, 2]>(x)",
    "y = Add(x, none)",
    "y = MatMul(x, no_matrix)",
    "y = ReduceSum(x, middle)",
]


@pytest.mark.parametrize("body", EMPTY_RESULTS)
def test_the_rows_of_an_empty_result_are_not_walked(body, tmp_path):
    rows, channels = 1 << 24, 1 << 12
    constants = {"taps": normal(channels, 1, 1), "each": normal(channels), "last": np.int64(2), "middle": [1]}
    constants |= {"none": normal(0), "no_matrix": normal(0, 0), "no_indices": np.int64([])}
    model = from_text(f"g (float[{rows},{channels},0] x) => (y) {{ {body} }}", constants, opset=27)
    command("run", saved(model, tmp_path / "model.onnx"), "-o", tmp_path, **CAPS)
    assert np.load(tmp_path / "y.npy").size == 0
