"""What is written: valid ONNX, close to the original, and in the patterns that runtimes fuse."""

import os
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

import planish
from bench import runtimes
from bench.agreement import distance
from support import assert_close, from_text, normal, run, run_onnxruntime
from support.onnx_text import written
from support.random_graphs import random_graph

NETWORK = """
g (float[n,3,16,16] x) => (float[n,5] y) {
  a = Conv<pads=[1,1,1,1]>(x, stem)
  b = BatchNormalization(a, gain, shift, shift, gain)
  c = Relu(b)
  d = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)
  e = Conv<group=8, pads=[1,1,1,1]>(d, depthwise, shift)
  f = Clip(e, zero, six)
  g = Conv(f, point)
  h = Add(g, d)
  i = Relu(h)
  left = Conv(i, point)
  j = Conv(i, other, shift)
  right = Relu(j)
  k = Concat<axis=1>(left, right)
  l = AveragePool<kernel_shape=[2,2]>(k)
  m = GlobalAveragePool(l)
  o = Flatten(m)
  y = Gemm<transB=1>(o, head, bias)
}"""
WEIGHTS = {
    "stem": normal(8, 3, 3, 3) / 5,
    "gain": 1 + abs(normal(8, seed=1)),
    "shift": normal(8) / 2,
    "depthwise": normal(8, 1, 3, 3),
    "point": normal(8, 8, 1, 1) / 3,
    "other": normal(8, 8, 1, 1, seed=1) / 3,
    "head": normal(5, 16),
    "bias": normal(5),
    "zero": np.float32(0),
    "six": np.float32(6),
}
IMAGES = {"x": normal(4, 3, 16, 16)}


def quantised(model, inputs, bound=0.03, **options):
    """The result, once the checker has passed it and both runtimes have run it."""
    proto = written(planish.quantize(model, [inputs], layer_samples=1, **options).network)
    onnx.checker.check_model(proto, full_check=True)
    assert list(proto.graph.input) == list(model.graph.input)
    assert list(proto.graph.output) == list(model.graph.output)
    expected = run(model, inputs)
    for outputs in (run(proto, inputs), runtimes.exact_onnxruntime(proto.SerializeToString())(inputs)):
        assert max(distance(outputs[name], value) for name, value in expected.items()) < bound
    return proto


def operators(proto):
    return Counter(node.op_type for node in proto.graph.node)


def fused_by_onnxruntime(proto, folder):
    options = runtimes.onnxruntime_options(threads=1)
    options.optimized_model_filepath = str(folder / "fused.onnx")
    runtimes.onnxruntime_session(proto.SerializeToString(), options)
    return operators(onnx.load(folder / "fused.onnx"))


def constants(proto):
    return {tensor.name: to_array(tensor) for tensor in proto.graph.initializer}


@pytest.mark.parametrize("opset", [11, 13, 17, 21])
def test_onnx_runtime_stays_on_integers_from_the_first_layer_to_the_last(opset, tmp_path):
    proto = quantised(from_text(NETWORK, WEIGHTS, opset), IMAGES)
    assert {entry.domain: entry.version for entry in proto.opset_import}[""] == max(opset, 13)
    assert not {"BatchNormalization", "Relu", "Clip", "Mul"} & set(operators(proto))
    fused = fused_by_onnxruntime(proto, tmp_path)
    assert (fused["QuantizeLinear"], fused["DequantizeLinear"], fused["QLinearConv"], fused["QGemm"]) == (
        1,
        0,
        5,
        1,
    )


@pytest.mark.parametrize(("reduce_range", "limit"), [(False, 127), (True, 63)])
def test_types_and_shared_grids(reduce_range, limit):
    proto = quantised(from_text(NETWORK, WEIGHTS), IMAGES, 0.03 * 127 / limit, reduce_range=reduce_range)
    values = constants(proto)
    parameters = {node.output[0]: [values.get(name) for name in node.input] for node in proto.graph.node}
    for layer in (node for node in proto.graph.node if node.op_type == "Conv" and len(node.input) == 3):
        (_, scale, zero), (weights, scales, zeros), (bias, bias_scales, _) = (
            parameters[name] for name in layer.input
        )
        assert (zero.dtype, weights.dtype, bias.dtype) == (np.uint8, np.int8, np.int32)
        assert (abs(weights).max(axis=(1, 2, 3)) == limit).all() and not zeros.any()
        np.testing.assert_array_equal(bias_scales, scale * scales)
    assert values["d_scale"] == values["c_scale"]
    assert values["left_scale"] == values["k_scale"]
    # On the Concat's grid, which has negative values, this Relu would be lost.
    assert values["right_zero_point"] == 0 < values["k_zero_point"]
    assert values["f_scale"] * 255 == pytest.approx(6)


def test_an_excluded_layer_keeps_its_float_weights_and_its_activation():
    proto = quantised(from_text(NETWORK, WEIGHTS), IMAGES, exclude=["e", "b"])
    np.testing.assert_array_equal(constants(proto)["depthwise"], WEIGHTS["depthwise"])
    assert {"c", "f"} <= {node.output[0] for node in proto.graph.node if node.op_type in ("Relu", "Clip")}


def test_only_the_products_of_a_transformer_are_rounded(tmp_path):
    text = """g (float[1,n,8] x) => (float[1,n,8] y) {
      a = LayerNormalization(x, gain)  b = MatMul(a, up)  c = Add(bias, b)  d = Relu(c)
      e = MatMul(d, down)  f = Add(e, x)  y = LayerNormalization(f, gain) }"""
    weights = {"gain": normal(8), "up": normal(8, 16), "bias": normal(16), "down": normal(16, 8)}
    proto = quantised(from_text(text, weights), {"x": normal(1, 30, 8)})
    assert operators(proto)["QuantizeLinear"] == 2
    assert not {"MatMul", "Gemm"} & set(fused_by_onnxruntime(proto, tmp_path))


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv(x, w)  z = Relu(y)",
        "a = Conv(x, w)  y = Relu(a)  z = Conv(y, w)",
        "a = Conv(x, w)  y = Relu(a)  z = Identity(y)",
        "y = Conv(x, w)  z = Identity(x)",
        "a = Conv(x, w)  y = Clip(a, half, one)  z = Conv(y, w)",
        "a = Conv(x, w)  b = Neg(half)  y = Clip(a, b, one)  z = Conv(y, w)",
        "a = Conv(x, w)  y = Add(a, a)  z = Conv(y, w)",
        "y = Conv(x, faint, bias)  z = Conv(y, w)",
        "a = Conv(x, none)  b = Relu(a)  y = Conv(b, w, bias)  z = Neg(y)",
        """a = Conv(x, w)  y = Relu(a)
           z = If(yes)<then_branch = t () => (float[1,2,9,9] p) { p = Conv(y, w) },
           else_branch = e () => (float[1,2,9,9] q) { q = Neg(a) }>""",
    ],
)
def test_awkward_graphs_keep_their_meaning(body):
    w = normal(2, 2, 1, 1)
    weights = {"w": w, "faint": w * 1e-12, "none": w * 0, "bias": normal(2)}
    weights |= {"half": np.float32(0.5), "one": np.float32(1), "yes": np.array(True)}
    model = from_text(f"g (float[1,2,9,9] x) => (float[1,2,9,9] y, float[1,2,9,9] z) {{ {body} }}", weights)
    quantised(model, {"x": normal(1, 2, 9, 9)})


@pytest.mark.parametrize("groups", [1, 2])
def test_rounded_weights_do_not_shift_the_mean(groups):
    """Beside the one large weight, all others round to 0."""
    w = np.full((2, 8 // groups, 1, 1), 0.003, np.float32)
    w[:, 0] = 1
    text = f"g (float[1,8,40,40] x) => (float[1,2,40,40] y) {{ y = Conv<group={groups}>(x, w) }}"
    model = from_text(text, {"w": w})
    inputs = {"x": normal(1, 8, 40, 40) + np.float32([0, 1, 2, 3, 0, -4, -4, -4]).reshape(8, 1, 1)}
    error = run(quantised(model, inputs), inputs)["y"] - run(model, inputs)["y"]
    assert abs(error.mean(axis=(0, 2, 3))).max() < 0.002


def smooth_images(channels, seed=0):
    """Each pixel is much like its neighbours."""
    return {"x": np.kron(normal(2, channels, 4, 4, seed=seed), np.ones((8, 8), np.float32))}


def test_the_rounding_errors_of_neighbouring_taps_cancel():
    """Beside the one large weight, each of the others is nearest to 0."""
    w = np.full((1, 2, 5, 5), 0.003, np.float32)
    w[0, 0] = 0
    w[0, 0, 0, 0] = 1
    model = from_text("g (float[2,2,32,32] x) => (float[2,1,28,28] y) { y = Conv(x, w) }", {"w": w})
    (levels,) = (value for value in constants(quantised(model, smooth_images(2))).values() if value.ndim == 4)
    assert levels[0, 0, 0, 0] == 127
    assert levels[0, 1].sum() == pytest.approx(25 * 0.003 * 127, rel=0.35)


@pytest.mark.parametrize(
    ("between", "multiplications"),
    [("b = Relu(a)", 0), ("b = Clip(a, zero, six)", 0), ("b = Identity(a)", 0), ("b = HardSwish(a)", 1)],
)
def test_small_channels_survive_a_depthwise_layer(between, multiplications):
    sizes = np.float32([1, 0.02, 0.03, 0.02]).reshape(4, 1, 1, 1)
    weights = {"w": normal(4, 3, 1, 1) * sizes, "d": normal(4, 1, 3, 3) / sizes}
    weights |= {"zero": np.float32(0), "six": np.float32(6)}
    body = f"a = Conv(x, w)  {between}  y = Conv<group=4>(b, d)"
    model = from_text(f"g (float[2,3,32,32] x) => (float[2,4,30,30] y) {{ {body} }}", weights)
    assert operators(quantised(model, smooth_images(3), bound=0.025))["Mul"] >= multiplications
    layers = planish.quantize(model, [smooth_images(3)]).layers
    assert max(layer.error for layer in layers) < 0.025


def test_a_decoder_of_images_stays_on_integers():
    body = """a = Conv(x, w)  b = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(a, t, bias)  c = Relu(b)
              d = Resize<mode="linear">(c, , twice)  y = Conv(d, v)"""
    weights = {
        "w": normal(16, 3, 1, 1),
        "t": normal(16, 8, 4, 4),
        "v": normal(16, 8, 1, 1),
        "bias": normal(8),
    }
    weights["twice"] = np.float32([1, 1, 2, 2])
    model = from_text(f"g (float[4,3,16,16] x) => (float[4,16,64,64] y) {{ {body} }}", weights)
    engine = planish.build(quantised(model, IMAGES, bound=0.04))
    kernels = [step.kernel for step in planish.profile(engine, IMAGES, runs=1).steps if step.kernel != "copy"]
    assert [kernel for kernel in kernels if "int8" not in kernel] == ["quantise", "dequantise"]


def test_a_fine_grid_gives_the_original_back():
    """Whole numbers that fill each range exactly lose nothing."""
    w = np.float32([[127, -3], [5, 127]])
    model = from_text(
        "g (float[n,2] x) => (float[n,2] y) { y = Gemm(x, w, b) }", {"w": w, "b": np.float32([7, -9])}
    )
    inputs = {"x": np.float32([[-55, 200], [3, 17]])}
    assert_close(run(quantised(model, inputs), inputs), run(model, inputs), tolerance=0)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLANISH_RANDOM_GRAPHS", "60"))))
def test_random_graphs(seed):
    graph = random_graph(seed)
    try:
        result = planish.quantize(graph.model, graph.feeds, layer_samples=1, allow_error=np.inf)
    except planish.Error as error:
        assert "nothing to quantise" in str(error)
        return
    for feed in graph.feeds:
        expected = run(graph.model, feed)
        for name, value in run_onnxruntime(result.network.serialize(), feed).items():
            # Inner values are near 1, and leave their errors in an output that cancels to 0.
            assert np.linalg.norm(value - expected[name]) <= 0.2 * np.linalg.norm(
                np.maximum(abs(expected[name]), 1)
            )
