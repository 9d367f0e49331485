"""What ONNX Runtime's optimisers and quantisers write in place of ordinary layers."""

import math

import ml_dtypes
import numpy as np
import pytest

from support import normal, one_node, run_onnxruntime
from support.arrays import codes, floats, i32
from support.contrib import gives, matches, onnxruntime_gives, refuses, sigmoid, softmax


def standard(op, *inputs, **options):
    return list(run_onnxruntime(*one_node(op, *inputs, **options)).values())


def scales(*shape):
    return np.asarray(0.01 + 0.01 * np.abs(normal(*shape)))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *[(name, {}) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")],
        *[(name, {"alpha": 0.3}) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")],
        *[
            (name, {"alpha": 0.3, "beta": 0.6})
            for name in ("HardSigmoid", "ParametricSoftplus", "ScaledTanh")
        ],
        ("Selu", {"alpha": 0.3, "gamma": 1.2}),
    ],
)
def test_fused_gemm(activation, parameters):
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    inputs = normal(4, 3), normal(5, 4), normal(5)
    matches(
        "FusedGemm",
        *inputs,
        activation=activation,
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
        constant=[1, 2],
        **attributes,
    )


def test_other_fused_products():
    x, w, bias = normal(2, 3, 4), normal(4, 6), normal(6)
    matches("TransposeMatMul", x, w.T, transB=1, alpha=0.5)
    gives(onnxruntime_gives("FastGelu", x @ w, bias), "GemmFastGelu", x, w, bias)
    gives(onnxruntime_gives("FastGelu", x @ w), "GemmFastGelu", x, w)
    gives(
        softmax(2 * x @ w), "FusedMatMulActivation", x, w, alpha=2.0, activation="Softmax", activation_axis=-1
    )
    refuses("no activation 'Neg'", "FusedGemm", x[0], w, activation="Neg")


def test_fused_biases():
    x, bias = normal(2, 3, 8), normal(8)
    gives(x + bias + x[::-1], "BiasAdd", x, bias, x[::-1])
    left, right = np.split(x + bias, 2, -1)
    gives(
        left * right * (1 + np.vectorize(math.erf, [np.float32])(right / math.sqrt(2))) / 2,
        "BiasSplitGelu",
        x,
        bias,
    )
    gives(softmax(x + x[:, :1]), "BiasSoftmax", x, x[:, :1], axis=2, is_inner_broadcast=1)
    gives(softmax(x + x[:1]), "BiasSoftmax", x, x[:1], axis=2, is_inner_broadcast=0)
    refuses("even", "BiasSplitGelu", normal(1, 2, 3), normal(3))


def test_swiglu():
    gate, up = normal(3, 4), normal(3, 4, seed=1)
    gives(gate * sigmoid(gate) * up, "SwiGLU", gate, up)
    capped = np.minimum(gate, 0.5)
    expected = capped * sigmoid(2 * capped) * (up.clip(-0.5, 0.5) + 1)
    gives(expected, "SwiGLU", np.hstack([gate, up]), limit=0.5, activation_alpha=2.0, activation_beta=1.0)


def last(image):
    return np.ascontiguousarray(np.moveaxis(image, 1, -1))


IMAGE, FILTERS, BIAS = normal(2, 8, 5, 6), normal(6, 4, 3, 2), normal(6)
GEOMETRY = {"group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1], "dilations": [1, 2]}


def test_channels_last_windows():
    (y,) = standard("Conv", IMAGE, FILTERS, BIAS, **GEOMETRY)
    gives(last(y), "NhwcConv", last(IMAGE), last(FILTERS), BIAS, constant=[1, 2], **GEOMETRY)
    residual = normal(*last(y).shape)
    inputs = last(IMAGE), FILTERS, BIAS, residual
    gives(np.maximum(last(y) + residual, 0), "NhwcFusedConv", *inputs, activation="Relu", **GEOMETRY)
    matches(
        "NhwcMaxPool", codes(2, 7, 6, 3), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=1
    )
    refuses("three axes or more", "NhwcConv", normal(2, 2), normal(2, 2))


@pytest.mark.parametrize("channels_last", [0, 1])
def test_qlinear_conv(channels_last):
    x = codes(2, 5, 6, 8) if channels_last else codes(2, 8, 5, 6)
    weights = [codes(6, 4, 3, 2, dtype=np.int8) // 4, scales(6), np.zeros(6, np.int8)]
    inputs = [x, scales(), np.uint8(120), *weights, np.float32(0.03), np.uint8(128), i32(*range(6))]
    matches("QLinearConv", *inputs, channels_last=channels_last, constant=range(1, 9), **GEOMETRY)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("activation", [0, 1])
def test_group_norm(channels_last, activation):
    gamma, beta, bias, skip = normal(8), normal(8, seed=1), normal(8, seed=2), normal(2, 8)
    laid_out = last if channels_last else np.asarray
    attributes = {"groups": 4, "epsilon": 0.1, "activation": activation, "channels_last": channels_last}

    def expected(x):
        (y,) = standard("GroupNormalization", x, gamma, beta, num_groups=4, epsilon=0.1)
        return laid_out(y * sigmoid(y) if activation else y)

    x = laid_out(IMAGE)
    gives(expected(IMAGE), "GroupNorm", x, gamma, beta, constant=[1, 2], **attributes)
    gives(
        expected(IMAGE).astype(np.float16),
        "GroupNorm",
        x.astype(np.float16),
        gamma,
        beta,
        tolerance=4e-3,
        **attributes,
    )
    gives(expected(2 * IMAGE), "SkipGroupNorm", x, gamma, beta, x, **attributes)
    total = IMAGE + (skip + bias)[..., None, None]
    gives([expected(total), laid_out(total)], "SkipGroupNorm", x, gamma, beta, skip, bias, **attributes)
    refuses("groups", "GroupNorm", x, gamma, beta, **attributes | {"groups": 3})
    refuses("activation must be", "GroupNorm", x, gamma, beta, **attributes | {"activation": 2})


def weight_codes(*shape, dtype):
    """Of seven bits if signed, since ONNX Runtime's sums of pairs saturate on processors without VNNI."""
    return codes(*shape, dtype=dtype) // (2 if dtype == np.int8 else 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("by_column", [(), (6,)])
@pytest.mark.parametrize("is_complete", [False, True])
def test_dynamically_quantised_products(dtype, by_column, is_complete):
    b, b_scale, b_zero = weight_codes(20, 6, dtype=dtype), scales(*by_column), np.full(by_column, 3, dtype)
    rest = [b_zero, BIAS] * is_complete
    matches("DynamicQuantizeMatMul", normal(2, 3, 20), b, b_scale, *rest, constant=range(1, 3 + len(rest)))
    matches(
        "MatMulIntegerToFloat",
        codes(2, 3, 20),
        b,
        scales(1),
        b_scale,
        *[np.uint8(9)] * is_complete,
        *rest,
        constant=[1, 3],
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("by_gate", [(), (20,)])
@pytest.mark.parametrize(
    ("directions", "attributes"),
    [
        (1, {}),
        (2, {"direction": "bidirectional"}),
        (
            1,
            {
                "direction": "reverse",
                "input_forget": 1,
                "clip": 9.0,
                "activations": ["HardSigmoid", "Tanh", "Softsign"],
                "activation_alpha": [0.2],
                "activation_beta": [0.5],
            },
        ),
    ],
)
def test_dynamic_quantize_lstm(dtype, by_gate, directions, attributes):
    w, r = weight_codes(directions, 7, 20, dtype=dtype), weight_codes(directions, 5, 20, dtype=dtype)
    scale, zero = (
        scales(directions, *by_gate) / 4,
        np.full((directions, *by_gate), 0 if dtype == np.int8 else 128, dtype),
    )
    states = [normal(directions, 3, 5, seed=seed) / 2 for seed in (0, 1)]
    rest = (
        [normal(directions, 40), i32(4, 2, 3), *states, normal(directions, 15)] if attributes else [None] * 5
    )
    x, options = normal(4, 3, 7), {"hidden_size": 5, **attributes}
    inputs = [x, w, r, *rest, scale, zero, scale, zero]
    # ONNX Runtime also rounds the inputs and the state.
    matches("DynamicQuantizeLSTM", *inputs, outputs=3, tolerance=3e-2, **options)
    wide = [
        (m.swapaxes(1, 2).astype(np.float32) - zero.flat[0]) * scale.reshape(directions, -1, 1)
        for m in (w, r)
    ]
    expected = standard("LSTM", x, *wide, *rest, outputs=3, **options)
    gives(expected, "DynamicQuantizeLSTM", *inputs, constant=[1, 2, 3, 8, 9, 10, 11], **options)
    refuses("does not suit weights", "DynamicQuantizeLSTM", *inputs[:-1], np.zeros(3, dtype), **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_where(dtype):
    x, y = codes(3, 4, dtype=dtype), codes(4, dtype=dtype)
    parameters = [[np.float32(scale), dtype(zero)] for scale, zero in ((0.011, 3), (0.023, 40), (0.0171, 20))]
    matches("QLinearWhere", normal(3, 1) > 0, x, *parameters[0], y, *parameters[1], *parameters[2])


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("mask", [None, i32([1, 1, 0], [1, 0, 0])])
def test_quantised_embedding(has_segments, mask):
    def five(make):
        return [make(i) if has_segments or i != 2 else None for i in range(5)]

    tables = five(lambda i: codes(*[(9, 8), (4, 8), (2, 8), (8,), (8,)][i]))
    segments = i32([0, 1, 1], [0, 0, 1]) if has_segments else None
    parameters = five(lambda i: np.float32(0.01 * (i + 1))) + five(lambda i: np.uint8(100 + i))
    matches(
        "QEmbedLayerNormalization",
        i32([1, 8, 3], [0, 5, 5]),
        segments,
        *tables,
        mask,
        *parameters,
        outputs=2,
        epsilon=0.01,
    )


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("k", "n"), [(32, 16), (7, 5)])
def test_bitsandbytes_weights(quant_type, k, n):
    weights = codes((k * n + 1) // 2), 1 + scales(-(-k * n // 16))
    attributes = {"K": k, "N": n, "block_size": 16, "quant_type": quant_type}
    matches("MatMulBnb4", normal(2, 3, k), *weights, constant=[1, 2], tolerance=1e-6, **attributes)
    (by_column,) = onnxruntime_gives("MatMulBnb4", np.eye(k, dtype=np.float32), *weights, **attributes)
    gives(normal(3, n) @ by_column.T, "MatMulBnb4", normal(3, n), *weights, transB=0, **attributes)
    refuses("the bytes of the weights", "MatMulBnb4", normal(3, k), codes(3), weights[1], **attributes)


def test_weights_that_are_small_floats():
    fp8, x = ml_dtypes.float8_e4m3fn, normal(3, 24)
    pairs, block_scales = codes(6, 12), (1 + np.abs(normal(6, 2))).astype(fp8)
    values = (
        np.stack([pairs & 15, pairs >> 4], -1).reshape(6, 24).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    )
    weights = values * block_scales.astype(np.float32).repeat(16, 1)[:, :24]
    gives(
        x @ weights.T / 2 + BIAS,
        "MatMulBlockQuantizedFp4Weight",
        x,
        pairs,
        block_scales.view(np.uint8),
        floats(0.5),
        None,
        BIAS,
    )
    inputs = values.astype(fp8), block_scales.astype(np.float32)
    options = {"block_size": 16, "constant": [1, 2]}
    gives(x @ weights.T, "MatMulBlockQuantizedFp8Weight", x, *inputs, **options)
    rounded = (x * 4).astype(fp8).astype(np.float32) / 4
    gives(
        rounded @ weights.T + BIAS, "MatMulBlockQuantizedFp8Weight", x, *inputs, floats(0.25), BIAS, **options
    )
