"""Convolution, pooling, GEMMs, recurrence, attention and signal transforms."""

from typing import Any

import numpy as np

from bench.operators.row import NUMBERS, Operand, Row, const, data, for_types, indices, op, scalar, weights

SATURATES = "ONNX Runtime's int8 sums can saturate"
FEATURES = data(1, 64, 56, 56)
BYTES = data(1, 64, 56, 56, dtype=np.uint8)
SAME: dict[str, Any] = {"pads": [1] * 4}
HALVES: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}


def encoding(scale: float, zero: Any) -> tuple[Operand, Operand]:
    return scalar(scale), const(zero)


def recurrent(title: str, gates: int, batch: int = 1, **attributes: Any) -> Row:
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    matrix = weights(directions, gates * 256, 256)
    return op(title, data(100, batch, 256), matrix, matrix, hidden_size=256, version=21, **attributes)


def gemms(dtype: Any) -> list[Row]:
    return [op("MatMul", data(256, 512, dtype=dtype), weights(512, 512, dtype=dtype))]


def state_space(operator: str, **attributes: Any) -> Row:
    x, gate = data(1, 128, 512, between=(-0.1, 0.1)), data(1, 128, 8, between=(0.1, 0.9))
    decay = data(1, 128, 8, between=(-1, -0.1))
    return op(operator, x, x, x, None, decay, gate, outputs=2, q_num_heads=8, kv_num_heads=8, **attributes)


U8, S8 = encoding(0.02, np.uint8(50)), encoding(0.001, np.int8(0))
HEADS = data(1, 8, 256, 64)

ROWS = [
    op("Conv 3x3", FEATURES, weights(64, 64, 3, 3), **SAME),
    op(
        "Conv 3x3 float16",
        data(1, 64, 56, 56, dtype=np.float16),
        weights(64, 64, 3, 3, dtype=np.float16),
        **SAME,
    ),
    op("Conv 1x1", FEATURES, weights(256, 64, 1, 1)),
    op("Conv first layer", data(1, 3, 224, 224), weights(64, 3, 7, 7), strides=[2, 2], pads=[3] * 4),
    op("Conv patches", data(1, 3, 224, 224), weights(384, 3, 16, 16), strides=[16, 16]),
    op("Conv last layer", data(1, 64, 128, 128), weights(3, 64, 3, 3), **SAME),
    op("Conv weights as an input", FEATURES, data(64, 64, 3, 3, grows=None), **SAME),
    op("Conv weights as an input, small map", data(1, 512, 8, 8), data(512, 512, 3, 3, grows=None), **SAME),
    op("Conv dilated", data(1, 128, 64, 64), weights(128, 128, 3, 3), pads=[12] * 4, dilations=[12, 12]),
    op("Conv grouped", data(1, 128, 56, 56), weights(128, 4, 3, 3), group=32, **SAME),
    op("Conv blur", data(1, 3, 512, 512), weights(3, 1, 11, 11), group=3),
    op("Conv depthwise", data(1, 144, 56, 56), weights(144, 1, 3, 3), group=144, **SAME),
    op("Conv depthwise, small map", data(1, 960, 7, 7), weights(960, 1, 5, 5), group=960, pads=[2] * 4),
    op("Conv depthwise with a multiplier", data(1, 198, 28, 28), weights(792, 1, 3, 3), group=198, **SAME),
    op("Conv depthwise 1-D", data(1, 256, 1000), weights(256, 1, 31), group=256, pads=[15, 15]),
    op("Conv depthwise 3-D", data(1, 96, 8, 28, 28), weights(96, 1, 3, 3, 3), group=96, pads=[1] * 6),
    op("Conv 1-D", data(1, 128, 2000), weights(128, 128, 7), pads=[3, 3]),
    op("Conv filter", data(2, 1, 160000), weights(1, 1, 41), strides=[3]),
    op("Conv 3-D", data(1, 32, 8, 32, 32), weights(32, 32, 3, 3, 3), pads=[1] * 6),
    op("ConvTranspose", data(1, 128, 32, 32), weights(128, 64, 4, 4), strides=[2, 2], **SAME),
    op("ConvTranspose 1-D", data(1, 256, 200), weights(256, 128, 16), strides=[8], pads=[4, 4]),
    op(
        "ConvTranspose depthwise", data(1, 64, 32, 32), weights(64, 1, 4, 4), strides=[2, 2], group=64, **SAME
    ),
    op(
        "ConvTranspose weights as an input",
        data(1, 64, 32, 32),
        data(64, 64, 3, 3, grows=None),
        strides=[2, 2],
    ),
    op(
        "ConvTranspose with SAME padding",
        data(1, 128, 32, 32),
        weights(128, 64, 3, 3),
        strides=[2, 2],
        auto_pad="SAME_UPPER",
    ),
    op(
        "DeformConv",
        data(1, 64, 48, 48),
        weights(64, 64, 3, 3),
        data(1, 18, 48, 48),
        None,
        data(1, 9, 48, 48),
        kernel_shape=[3, 3],
        **SAME,
    ),
    op("ConvInteger", BYTES, weights(64, 64, 3, 3, dtype=np.uint8), differs=SATURATES, **SAME),
    op(
        "QLinearConv",
        BYTES,
        *U8,
        weights(64, 64, 3, 3, dtype=np.int8, between=(-60, 60)),
        *S8,
        *U8,
        differs=SATURATES,
        **SAME,
    ),
    op("MaxPool", data(1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2], **SAME),
    op("MaxPool 5x5", data(1, 256, 20, 20), kernel_shape=[5, 5], pads=[2] * 4),
    op("MaxPool with indices", data(1, 64, 112, 112), outputs=2, **HALVES),
    op("MaxPool 1-D", data(1, 64, 16000), kernel_shape=[3], strides=[3]),
    op("MaxPool 3-D", data(1, 32, 32, 32, 32), kernel_shape=[2] * 3, strides=[2] * 3),
    op("MaxPool uint8", BYTES, **HALVES),
    op("AveragePool", data(1, 192, 35, 35), kernel_shape=[3, 3], **SAME),
    op("AveragePool by 2", data(1, 128, 56, 56), **HALVES),
    op("AveragePool 7x7", data(1, 2048, 7, 7), kernel_shape=[7, 7]),
    op("LpPool", FEATURES, **HALVES),
    *for_types(NUMBERS, gemms),
    op("MatMul of two inputs", data(12, 128, 64), data(12, 64, 128)),
    op("MatMul by a vector", data(2048, 512), data(512, grows=None)),
    op("MatMul of 3x3 matrices", data(100_000, 3, 3), data(100_000, 3, 3)),
    op("MatMul with weights on the left", weights(256, 256), data(4, 256, 512)),
    op("Gemm", data(64, 1024), weights(1000, 1024), weights(1000), transB=1),
    op("MatMulInteger", data(128, 768, dtype=np.uint8), weights(768, 768, dtype=np.int8)),
    op("MatMulInteger of two inputs", data(12, 128, 64, dtype=np.uint8), data(12, 64, 128, dtype=np.uint8)),
    op(
        "QLinearMatMul",
        data(128, 768, dtype=np.uint8),
        *U8,
        weights(768, 768, dtype=np.int8, between=(-60, 60)),
        *S8,
        *U8,
    ),
    op("Einsum masks", data(1, 100, 256), data(1, 256, 64, 64), equation="bqc,bchw->bqhw"),
    op("Einsum dot products", data(4096, 128), data(4096, 128), equation="bd,bd->b"),
    recurrent("RNN", 1),
    recurrent("GRU", 3),
    recurrent("GRU as in PyTorch", 3, batch=8, linear_before_reset=1),
    recurrent("LSTM", 4, direction="bidirectional"),
    recurrent(
        "LSTM with hard gates",
        4,
        batch=8,
        activations=["HardSigmoid", "Tanh", "Tanh"],
        activation_alpha=[0.2],
        activation_beta=[0.5],
    ),
    op("Attention", HEADS, HEADS, HEADS),
    op("Attention causal", HEADS, HEADS, HEADS, is_causal=1),
    op("RotaryEmbedding", HEADS, weights(256, 32), weights(256, 32), indices(256, 1, 256)),
    state_space("com.microsoft::LinearAttention"),
    op("com.microsoft::CausalConvWithState", data(1, 1024, 128), weights(1024, 1, 4), outputs=2),
    op("STFT", data(1, 160000, 1), const(160), const(np.hanning(400), np.float32), const(400)),
    op("DFT", data(1000, 512, 1), onesided=1),
    op("DFT inverse", data(1000, 512, 2), inverse=1),
]
