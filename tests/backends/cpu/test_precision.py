"""`precision`, `keep_fp32`, and models in float16 and bfloat16."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import planish
from support.command import command, command_json
from support.compare import assert_close, assert_runtimes_agree, compiled_bytes, run
from support.models import from_nodes, from_text, node, normal

SIZE = 256
# Half a step between neighbouring values, as a fraction of the smaller.
ROUNDING = {np.float16: 2.0**-11, ml_dtypes.bfloat16: 2.0**-8}


def rounded(array, dtype):
    return array.astype(dtype).astype(np.float32)


def two_layers():
    weights = {"v": normal(SIZE, SIZE) / 16, "w": normal(SIZE, SIZE, seed=1) / 16}
    nodes = [node("MatMul", "x v", "h"), node("Relu", "h", "r"), node("MatMul", "r w")]
    for item, name in zip(nodes, ("first", "relu", "second"), strict=True):
        item.name = name
    inputs = {"x": normal(5, SIZE)}
    return from_nodes(nodes, inputs, "y", weights), inputs, weights["v"], weights["w"]


def network(dtype, values_of):
    """A bit of everything that has a fast kernel. Its numbers are those of the type `values_of`."""
    shapes = {
        "kernel": (16, 3, 3, 3),
        "filter": (16, 1, 3, 3),
        "table": (50, 16),
        "gain": (16,),
        "w": (1, 64, 16),
        "r": (1, 64, 16),
        "last": (10, 256),
        "x": (1, 3, 8, 8),
    }
    arrays = {name: (normal(*shape) / 3).astype(values_of).astype(dtype) for name, shape in shapes.items()}
    inputs = {"x": arrays.pop("x"), "ids": np.arange(16)}
    nodes = [
        node("Conv", "x kernel", "a", pads=[1] * 4),
        node("Conv", "a filter", "b", pads=[1] * 4, group=16),
        node("Sigmoid", "b", "c"),
        node("Mul", "b c", "d"),
        node("MaxPool", "d", "e", kernel_shape=[2, 2], strides=[2, 2]),
        node("Reshape", "e square", "f"),
        node("Gather", "table ids", "g"),
        node("Add", "f g", "h"),
        node("LayerNormalization", "h gain", "i"),
        node("MatMul", "i h", "j"),
        node("Softmax", "j", "k"),
        node("MatMul", "k i", "l"),
        node("LSTM", "l w r", "m", hidden_size=16),
        node("Flatten", "m", "n", axis=0),
        node("Gemm", "n last", transB=1),
    ]
    return from_nodes(nodes, inputs, "y", arrays | {"square": np.int64([1, 16, 16])}, 22), inputs


@pytest.mark.parametrize("dtype", list(ROUNDING))
def test_a_narrow_model_is_rounded_once(dtype):
    expected = run(*network(np.float32, dtype), optimize=False)["y"]
    assert_runtimes_agree(*network(dtype, dtype), [expected.astype(dtype)], 2 * ROUNDING[dtype])


@pytest.mark.parametrize("dtype", list(ROUNDING))
def test_a_narrow_model_runs_on_fast_kernels(dtype, tmp_path):
    onnx.save(network(dtype, dtype)[0], tmp_path / "model.onnx")
    steps = command_json("profile", tmp_path / "model.onnx")["steps"]
    kernels = [step["kernel"] for step in steps]
    assert "reference" not in kernels
    assert {"attention", f"recurrence of {np.dtype(dtype).name}"} <= set(kernels)


@pytest.mark.parametrize("dtype", list(ROUNDING))
def test_a_narrow_model_keeps_its_size(dtype):
    weights = {"table": normal(SIZE, SIZE, dtype=dtype), "w": normal(SIZE, SIZE, seed=1, dtype=dtype)}
    model = from_nodes(
        [node("Gather", "table x", "h"), node("MatMul", "h w")], {"x": np.arange(4)}, "y", weights
    )
    assert compiled_bytes(model) < 1.1 * model.ByteSize()


def test_a_cast_in_the_model_rounds():
    model = from_text("g (float[2] x) => (y) { h = Cast<to=10>(x) \n d = Add(h, h) \n y = Cast<to=1>(d) }")
    assert_runtimes_agree(model, {"x": np.float32([2049, 1e5])}, [np.float32([4096, np.inf])], 0)


def test_what_decides_is_rounded():
    # In float16 the product is 1, and in float32 a little less.
    model = from_text("g (float16[1] x, float16[1] z) => (y) { p = Mul(x, z) \n y = Floor(p) }")
    assert_runtimes_agree(model, {"x": np.float16([0.1]), "z": np.float16([10])}, [np.float16([1])], 0)


def test_fp16_rounds_the_weights_and_nothing_else():
    model, inputs, v, w = two_layers()
    expected = np.maximum(inputs["x"] @ rounded(v, np.float16), 0) @ rounded(w, np.float16)
    assert_close(run(model, inputs, precision="fp16")["y"], expected, 2e-6)
    assert compiled_bytes(model, precision="fp16") < 0.55 * model.ByteSize()


@pytest.mark.parametrize("factor", [1e6, 1e-7])
def test_fp16_leaves_weights_that_it_cannot_hold(factor):
    inputs = {"x": normal(2, 8)}
    model = from_nodes([node("MatMul", "x w")], inputs, "y", {"w": normal(8, 8) * np.float32(factor)})
    assert_close(run(model, inputs, precision="fp16"), run(model, inputs), 0)


def test_fp16_halves_tables_and_the_weights_of_small_winograd_tiles():
    constants = {"table": normal(1024, 128), "w": normal(128, 128, 3, 3), "shape": np.int64([1, 128, 6, 6])}
    nodes = [
        node("Gather", "table x", "a"),
        node("Reshape", "a shape", "b"),
        node("Conv", "b w", pads=[1] * 4),
    ]
    inputs = {"x": np.arange(36)}
    model = from_nodes(nodes, inputs, "y", constants)
    assert_close(run(model, inputs, precision="fp16"), run(model, inputs), 5e-3)
    assert compiled_bytes(model, precision="fp16") < 0.55 * compiled_bytes(model)


def test_fp16_leaves_the_weights_of_large_winograd_tiles():
    inputs = {"x": normal(2, 160, 200)}
    model = from_nodes([node("Conv", "x w", dilations=[2])], inputs, "y", {"w": normal(80, 160, 7)})
    assert_close(run(model, inputs, precision="fp16"), run(model, inputs), 0)


def test_named_nodes_stay_fp32(tmp_path):
    model, inputs, v, w = two_layers()
    expected = np.maximum(inputs["x"] @ v, 0) @ rounded(w, np.float16)
    run(model, inputs, precision="fp16", cache=tmp_path)
    engine = planish.build(model, precision="fp16", keep_fp32=["first"], cache=tmp_path)
    assert_close(engine.run(inputs)["y"], expected, 2e-6)

    foreign = "portable" if engine.target != "portable" else "neon"
    saved = planish.build(model, precision="fp16", keep_fp32="first", targets=[foreign]).serialize()
    again = planish.load(saved)
    assert again.rebuilt
    assert_close(again.run(inputs)["y"], expected, 2e-6)


def test_subgraphs_have_the_precision_too():
    model = from_text(
        """g (bool c, float[2,8] x) => (y) {
            y = If(c) <then_branch = t () => (a) { [held] a = MatMul(x, w) },
                       else_branch = e () => (b) { b = MatMul(x, w) }>
        }""",
        {"w": normal(8, 8)},
    )
    engine = planish.build(model, precision="fp16", keep_fp32="held")
    for condition, weights in ((True, normal(8, 8)), (False, rounded(normal(8, 8), np.float16))):
        assert_close(
            engine.run({"c": np.array(condition), "x": normal(2, 8)})["y"], normal(2, 8) @ weights, 1e-6
        )


def test_an_unknown_node_is_an_error(tmp_path):
    model = two_layers()[0]
    with pytest.raises(ValueError, match='"third"'):
        planish.build(model, keep_fp32=["first", "third"])
    assert '"third"' in planish.check(model, keep_fp32="third")[0].message
    onnx.save(model, tmp_path / "model.onnx")
    arguments = "build", tmp_path / "model.onnx", "-o", tmp_path / "engine", "--precision", "fp16"
    assert '"third"' in command(*arguments, "--keep-fp32", "third", status=2).stderr
    command(*arguments, "--keep-fp32", "first", "--keep-fp32", "second")
    inputs = two_layers()[1]
    assert_close(planish.load(tmp_path / "engine").run(inputs), run(model, inputs), 0)


def test_bf16_rounds_both_sides_wherever_the_engine_goes(monkeypatch):
    model, inputs, v, w = two_layers()
    monkeypatch.setenv("PLANISH_EMULATE_BF16", "1")
    saved = planish.build(model, precision="bf16", keep_fp32="second").serialize()
    monkeypatch.delenv("PLANISH_EMULATE_BF16")
    hidden = rounded(inputs["x"], ml_dtypes.bfloat16) @ rounded(v, ml_dtypes.bfloat16)
    assert_close(planish.load(saved, rebuild=False).run(inputs)["y"], np.maximum(hidden, 0) @ w, 2e-6)


def test_bf16_layers_pass_bf16_to_each_other(monkeypatch):
    model, inputs, _, _ = two_layers()
    monkeypatch.setenv("PLANISH_EMULATE_BF16", "1")
    narrow, wide = (
        planish.build(model, precision="bf16", disable=names) for names in ([], ["cpu-bf16-activations"])
    )
    assert_close(narrow.run(inputs), wide.run(inputs), 0)
    moved = [planish.profile(engine, inputs, runs=1).steps[0].bytes for engine in (narrow, wide)]
    assert moved[1] - moved[0] == 2 * inputs["x"].size


def test_bf16_without_the_instructions_says_so(monkeypatch, tmp_path):
    model, inputs, _, _ = two_layers()
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", inputs["x"])
    monkeypatch.setenv("PLANISH_ISA", "portable")
    arguments = "run", tmp_path / "model.onnx", "-i", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "out"
    assert "no bf16 dot product; using fp32" in command(*arguments, "--precision", "bf16").stderr
    assert_close(np.load(tmp_path / "out" / "y.npy"), run(model, inputs)["y"], 2e-6)


@pytest.mark.parametrize(
    ("rest", "value"),
    [
        ("y = Asinh(q)", np.arcsinh(9e4)),
        ("c = CumSum(q, zero)  y = Atan(c)", np.pi / 2),
        ("l = LpNormalization(q)  y = Neg(l)", -(4096**-0.5)),
        ("r = ReduceMin(q)  e = Expand(r, size)  y = Sqrt(e)", 300),
        ("t, i = TopK(q, size)  y = Sqrt(t)", 300),
        ("s = Log(x)  d = Add(s, s)  e = Add(d, s)  c = Cosh(e)  y = Log(c)", np.log(300**3 / 2)),
    ],
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_no_float16_overflows_between_operators(rest, value, is_constant):
    x = {"x": np.full(4096, 300, np.float16)}
    constants = {"zero": np.int64(0), "size": np.int64([4096])} | (x if is_constant else {})
    model = from_text(
        f"g ({'' if is_constant else 'float16[4096] x'}) => (y) {{ q = Mul(x, x)  {rest} }}", constants
    )
    assert_runtimes_agree(model, {} if is_constant else x, [np.full(4096, value, np.float16)], 2e-3)
