"""Small files that ask for a great deal. Each is handled by a process that is killed if it takes much."""

import gzip
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import planish
from support import from_nodes, from_text, node, normal
from support.command import capped, command, command_json, endless, saved

CAPS = capped(AS=1 << 30, CPU=20)
X = {"x": (np.float32, [1])}


def length_delimited(number, content):
    size, prefix = len(content), bytearray([number << 3 | 2])
    while size > 127:
        prefix.append(size & 127 | 128)
        size >>= 7
    return bytes([*prefix, size]) + content


def with_graph(graph):
    return from_nodes([], {}, []).SerializeToString() + length_delimited(7, graph)


def nested_subgraphs():
    # Protobuf's own library refuses to go this deep.
    graph = b""
    for _ in range(5000):
        branch = onnx.AttributeProto(name="then_branch").SerializeToString() + length_delimited(6, graph)
        graph = length_delimited(
            1, onnx.NodeProto(op_type="If").SerializeToString() + length_delimited(5, branch)
        )
    return with_graph(graph)


def doubling_functions():
    model = from_nodes([node("f::F40", "x")], X, opset={"f": 1})
    for level in range(41):
        op = f"f::F{level - 1}" if level else "Neg"
        body = [node(op, "x", "h"), node(op, "h")]
        model.functions.append(helper.make_function("f", f"F{level}", ["x"], ["y"], body, model.opset_import))
    return model.SerializeToString()


def sparse_weights():
    model = from_nodes([node("Neg", "w")], {})
    values, indices = helper.make_tensor("w", 1, [1], [1]), helper.make_tensor("", 7, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [1 << 40]))
    return model.SerializeToString()


def archive():
    entry = tarfile.TarInfo("graph.nnef")
    entry.size = 6 << 30
    return gzip.compress(entry.tobuf() + bytes(1 << 20))


def filled(*shape):
    return from_text("g () => (y) { y = ConstantOfShape(shape) }", {"shape": shape}).SerializeToString()


def many_attributes():
    return from_nodes([node("Neg", "x", **{f"a{i}": i for i in range(1025)})], X).SerializeToString()


def nnef(text):
    entry = tarfile.TarInfo("graph.nnef")
    entry.size = len(text)
    return entry.tobuf() + text + bytes(2048)


def doubling_fragments():
    fragments = [f"fragment f{i + 1}(a) -> (b) {{ b = f{i}(f{i}(a)); }}" for i in range(60)]
    graph = "graph g(x) -> (y) { x = external(shape = [1]); y = f60(x); }"
    return nnef("\n".join(["version 1.0; fragment f0(a) -> (b) { b = a; }", *fragments, graph]).encode())


PAST_A_LIMIT = {
    "more than 1024 attributes": many_attributes,
    "over 32 MiB": lambda: nnef(b" " * (33 << 20)),
    "expands too far": doubling_fragments,
    "nested more than 64": nested_subgraphs,
    "expand past": doubling_functions,
    "more than 1000000 nodes": lambda: with_graph(length_delimited(1, b"") * 20_000_000),
    "once dense": sparse_weights,
    "expands by more than 4 GiB": archive,
    "rank 17": lambda: filled(*[1] * 17),
    "2^48 elements": lambda: filled(1 << 25, 1 << 25),
    "above the limit|overflows": lambda: filled(1 << 62, 1 << 62, 4),
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_past_a_limit(words):
    Path("model").write_bytes(PAST_A_LIMIT[words]())
    error = command_json("run", "model", status=1, **CAPS)["error"]
    assert error["code"] == "limit_exceeded"
    assert any(part in error["message"] for part in words.split("|"))


@pytest.mark.parametrize("arguments", [["inspect", "-"], ["run", "model.onnx", "-i", "x=-"]])
def test_an_endless_stream_in_no_format_is_refused_by_its_start(arguments):
    saved(from_nodes([node("Neg", "x")], X))
    with endless() as writer:
        error = command_json(*arguments, stdin=writer.stdout, status=1, **CAPS)["error"]
    assert error["code"] == "unknown_format"


def tiled_again_and_again():
    nodes = [node("Tile", [f"v{i}", "eight"], f"v{i + 1}") for i in range(13)]
    return from_nodes(nodes, {}, "v13", {"v0": np.ones(1, np.float32), "eight": [8]})


def many_large_constants():
    nodes = [node("ConstantOfShape", "size", f"v{i}", value=np.float32([i])) for i in range(2000)]
    return from_nodes(nodes, {}, [f"v{i}" for i in range(2000)], {"size": [1 << 20]})


def one_huge_constant():
    return onnx.load_from_string(filled(1 << 40))


@pytest.mark.parametrize("make", [tiled_again_and_again, many_large_constants, one_huge_constant])
def test_what_is_too_large_to_fold_meets_the_workspace(make):
    error = command_json("run", saved(make()), "--workspace", "64M", status=1, **CAPS)["error"]
    assert error["code"] == "workspace_exceeded"


def test_a_loop_that_doubles_its_value_meets_the_workspace():
    model = from_text("""g (float[1] x) => (y) {
        y = Loop<body = b (int64 i, bool go, float[n] v) => (bool more, float[m] w) {
            more = Identity(go)  w = Concat<axis = 0>(v, v) }>("", "", x) }""")
    error = command_json("run", saved(model), "--workspace", "64M", status=1, **CAPS)["error"]
    assert error["code"] == "workspace_exceeded"


@pytest.mark.parametrize("output", ["each", "list"])
def test_a_loop_that_collects_for_ever_meets_the_workspace(output):
    collect = {
        "each": """y = Loop<body = b (int64 i, bool go) => (bool more, float[4096] w) {
            more = Identity(go)  w = Neg(x) }>("", "")""",
        "list": """none = SequenceEmpty()
            y = Loop<body = b (int64 i, bool go, seq(float[4096]) s) => (bool more, seq(float[4096]) t) {
                more = Identity(go)  w = Neg(x)  t = SequenceInsert(s, w) }>("", "", none)""",
    }
    model = from_text(f"g (float[4096] x) => (y) {{ {collect[output]} }}")
    error = command_json("run", saved(model), "--workspace", "16M", status=1, **CAPS)["error"]
    assert error["code"] == "workspace_exceeded"


@pytest.mark.unsanitized("a sanitizer cannot start under a cap on the address space")
def test_memory_that_the_system_refuses_is_an_error():
    Path("model").write_bytes(filled(1 << 29))
    assert command_json("run", "model", status=1, **CAPS)["error"]["code"] == "out_of_memory"


@pytest.mark.unsanitized("a sanitizer cannot start under a cap on the address space")
def test_an_arena_that_the_system_refuses_is_an_error():
    text = "g (float[n,1] x, float[1,n] z) => (y) { p = MatMul(x, z)  y = MatMul(p, x) }"
    error = command_json("run", saved(from_text(text)), "--dim", "n=20000", status=1, **CAPS)["error"]
    assert error["code"] == "out_of_memory"


@pytest.mark.unsanitized("a sanitizer cannot start under a cap on the address space")
def test_a_weight_that_the_system_refuses_is_an_error():
    model = from_text("g (float[1,16384] x) => (y) { y = MatMul(x, w) }")
    weights = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[16384, 2560])
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights")
    with open("weights", "wb") as file:
        file.truncate(16384 * 2560 * 4)
    result = command_json("build", saved(model), "-o", "engine", status=1, **capped(AS=256 << 20))
    assert result["error"]["code"] == "out_of_memory"
    assert not Path("engine").exists()


def test_thousands_of_values_alive_at_once():
    count = 15_000
    nodes = [node("LeakyRelu", "x", f"v{i}", alpha=i / count) for i in range(count)]
    nodes.append(node("Concat", [f"v{i}" for i in range(count)], axis=1))
    np.save("x.npy", np.float32([[-1], [-2]]))
    command("run", saved(from_nodes(nodes, {"x": (np.float32, [2, 1])})), "-i", "x.npy", "-o", ".", **CAPS)
    np.testing.assert_allclose(np.load("y.npy"), np.outer([-1, -2], np.arange(count) / count), rtol=1e-6)


def test_a_long_chain_needs_no_stack():
    nodes = [node("Sin" if i % 2 else "Flatten", f"v{i}", f"v{i + 1}") for i in range(5000)]
    model = from_nodes(nodes, {"v0": (np.float32, ["n", 4])}, "v5000")
    small_stack = capped(STACK=256 << 10)
    command("build", saved(model), "-o", "engine", **small_stack)
    command("verify", "engine", **small_stack)


# Each reads `i`, which is int64[1,1], and `x`, which is float[4,4].
INDEXING = {
    "Gather": "y = Gather(x, i)",
    "Gather of weights": "y = Gather<axis = 1>(w, i)",
    "Gather of 8-bit weights": "f = DequantizeLinear(bytes, scale)  y = Gather(f, i)",
    "GatherElements": "y = GatherElements(x, i)",
    "GatherND": "y = GatherND(x, i)",
    "ScatterElements": "y = ScatterElements(x, i, one)",
    "ScatterND": "y = ScatterND(x, i, row)",
}


@pytest.mark.parametrize("body", INDEXING.values(), ids=INDEXING)
def test_indices_from_data_are_checked(body, optimize):
    constants = {
        "w": normal(4, 4),
        "one": normal(1, 1),
        "row": normal(1, 4),
        "bytes": np.ones((4, 4), np.int8),
        "scale": normal(),
    }
    model = from_text(f"g (float[4,4] x, int64[1,1] i) => (y) {{ {body} }}", constants)
    engine = planish.build(model, optimize=optimize)
    for index in (4, -5, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises(planish.Error, match=str(index)):
            engine.run({"x": normal(4, 4), "i": [[index]]})
    first, last = (engine.run({"x": normal(4, 4), "i": [[index]]})["y"] for index in (3, -1))
    np.testing.assert_array_equal(first, last)
