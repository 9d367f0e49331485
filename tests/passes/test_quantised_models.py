"""Whole 8-bit models, in the spellings that quantisers write."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from support import assert_runtimes_agree, from_nodes, from_text, node, normal, run, run_onnxruntime
from support.arrays import codes
from support.command import command_json


def kernels_of(model, tmp_path):
    onnx.save(model, tmp_path / "profiled.onnx")
    steps = command_json("profile", tmp_path / "profiled.onnx")["steps"]
    assert not [step for step in steps if step["is_reference"]]
    return [step["kernel"] for step in steps]


def powers_of_two(first, *shape):
    """With these as scales nothing rounds, so the float graph and the integer one must be equal."""
    return np.float32(2) ** (first - np.arange(np.prod(shape, dtype=int)) % 3).reshape(shape).astype(
        np.float32
    )


LAYERS = {
    "conv": ("Conv<pads=[1,1,1,1]>(x, w, b)", (2, 16, 9, 9), (16, 16, 3, 3), 0),
    "depthwise": ("Conv<group=16, strides=[2,2]>(x, w, b)", (1, 16, 9, 9), (16, 1, 3, 3), 0),
    "conv-1d": ("Conv(x, w)", (1, 5, 20), (16, 5, 4), 0),
    "transposed": ("ConvTranspose<strides=[2,2]>(x, w, b)", (2, 24, 5, 7), (24, 16, 2, 2), 1),
    "transposed-overlapping": (
        "ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)",
        (1, 9, 5, 4),
        (9, 16, 4, 4),
        1,
    ),
    "transposed-uneven": (
        "ConvTranspose<strides=[3,3], pads=[4,0,5,2], output_padding=[1,2]>(x, w, b)",
        (1, 7, 6, 3),
        (7, 16, 7, 5),
        1,
    ),
    "transposed-stride-1": ("ConvTranspose<pads=[0,1,2,0]>(x, w, b)", (1, 7, 6, 3), (7, 16, 3, 2), 1),
    "matmul": ("MatMul(x, w)", (2, 3, 40), (40, 16), 1),
    "gemm": ("Gemm<transB=1>(x, w, b)", (3, 40), (16, 40), 0),
}


def qdq_layer(layer, data_shape, weight_shape, axis, data_type, weight_type, channels, activation):
    model = from_text(
        f"""g ({np.dtype(data_type)}{list(data_shape)} q) => (y) {{
            x = DequantizeLinear(q, q_scale, q_zero)
            w = DequantizeLinear<axis={axis}>(codes, w_scale, w_zero)
            b = DequantizeLinear<axis=0>(terms, b_scale)
            sums = {layer}
            active = {activation}(sums)
            y = QuantizeLinear(active, y_scale, y_zero)
        }}""",
        {
            "q_scale": np.float32(2**-4),
            "q_zero": data_type(101),
            "codes": codes(*weight_shape, dtype=weight_type),
            "w_scale": powers_of_two(-6, *channels),
            "w_zero": codes(*channels, dtype=weight_type),
            "terms": codes(16, dtype=np.int16).astype(np.int32),
            "b_scale": powers_of_two(-10, *channels),
            "y_scale": np.float32(4),
            "y_zero": data_type(33),
        },
    )
    return model, {"q": codes(*data_shape, dtype=data_type)}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    "form",
    [(np.uint8, np.int8, (16,), "Relu"), (np.int8, np.uint8, (), "Identity")],
    ids=["channel", "tensor"],
)
def test_a_qdq_layer_is_one_integer_step(name, form, tmp_path):
    model, inputs = qdq_layer(*LAYERS[name], *form)
    expected = run(model, inputs, optimize=False)["y"]
    assert len(np.unique(expected)) > 4
    np.testing.assert_array_equal(run(model, inputs)["y"], expected)
    # A Relu cannot be fused across the interleaving of phases.
    others = ("copy", "int8 table") if name.startswith("transposed") else ("copy",)
    (kernel,) = [kernel for kernel in kernels_of(model, tmp_path) if kernel not in others]
    assert "int8" in kernel


def test_scales_along_the_sum_stay_in_float():
    model, inputs = qdq_layer("MatMul(x, w)", (3, 16), (16, 16), 0, np.uint8, np.int8, (16,), "Identity")
    np.testing.assert_array_equal(run(model, inputs)["y"], run(model, inputs, optimize=False)["y"])


def small_network():
    model = from_text(
        """g (float[1,3,16,16] x) => (float[1,10] y) {
            a = Conv<pads=[1,1,1,1]>(x, w1, b1)
            b = Relu(a)
            c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
            d = Conv<group=16, pads=[1,1,1,1]>(c, w2)
            e = Add(c, d)
            f = Sigmoid(e)
            g = LeakyRelu(e)
            h = Concat<axis=1>(f, g)
            i = AveragePool<kernel_shape=[2,2]>(h)
            j = GlobalAveragePool(i)
            k = Flatten(j)
            y = Gemm<transB=1>(k, w3, b3)
        }""",
        {
            "w1": normal(16, 3, 3, 3),
            "b1": normal(16),
            "w2": normal(16, 1, 3, 3),
            "w3": normal(10, 32),
            "b3": normal(10),
        },
        opset={"": 17},
    )
    return model, {"x": normal(1, 3, 16, 16)}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_what_onnxruntime_quantises_runs_on_integer_kernels(form, tmp_path):
    model, inputs = small_network()
    path = tmp_path / "quantised.onnx"
    # Unsigned weights, since ONNX Runtime's sums saturate on signed ones where the processor lacks VNNI.
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=unsigned)
    else:
        quantization.quantize_static(
            model,
            path,
            Samples(inputs),
            quantization.QuantFormat[form],
            activation_type=unsigned,
            weight_type=unsigned,
        )
    quantised = onnx.load(path)
    expected = run_onnxruntime(quantised, inputs)["y"]
    one_step = np.ptp(expected) / 200
    np.testing.assert_allclose(run(quantised, inputs)["y"], expected, rtol=0, atol=one_step)
    kernels = kernels_of(quantised, tmp_path)
    assert sum("int8 gemm" in kernel or "int8 depthwise" in kernel for kernel in kernels) == 3
    if form == "QDQ":
        assert kernels.count("quantise") == kernels.count("dequantise") == 1


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("QLinearAveragePool", {"kernel_shape": [1, 3], "channels_last": 1}),
        ("QLinearSoftmax", {"axis": 2, "opset": 11}),
        ("QLinearSoftmax", {"axis": 2, "opset": 13}),
    ],
)
def test_contributed_operators(op, attributes):
    inputs = {"x": codes(1, 4, 5, 3, dtype=np.uint8)}
    result_scale = np.float32(1 / 256 if op == "QLinearSoftmax" else 2**-5)
    constants = {"s": np.float32(2**-5), "z": np.uint8(7), "t": result_scale, "u": np.uint8(0)}
    model = from_nodes([node(f"com.microsoft::{op}", "x s z t u", **attributes)], inputs, "y", constants)
    if op == "QLinearSoftmax":
        # ONNX Runtime's goes by a table of exponentials, and may be one off.
        np.testing.assert_allclose(
            run(model, inputs)["y"].astype(int), run_onnxruntime(model, inputs)["y"], rtol=0, atol=1
        )
    else:
        assert_runtimes_agree(model, inputs)
