"""The operators that ONNX Runtime's optimisers and quantisers write."""

from typing import Any

import numpy as np

from bench.operators.layers import BYTES, FEATURES, HALVES, S8, SAME, SATURATES, U8
from bench.operators.row import MATRIX, Operand, Row, const, data, indices, op, scalar, weights

WIDTH, TOKENS, EXPERTS = 768, 128, 8
HIDDEN, GAIN = data(1, TOKENS, WIDTH), weights(WIDTH, between=(0.9, 1.1))
HIDDEN_BYTES, MATRIX_BYTES = data(1, TOKENS, WIDTH, dtype=np.uint8), data(*MATRIX, dtype=np.uint8)
WORDS = data(1, TOKENS, dtype=np.int32)
TURNS = weights(TOKENS, 32, between=(-1, 1))
IN_FLOAT = "Planish does not round its data to int8"


def ms(title: str, *operands: Any, **attributes: Any) -> Row:
    return op(f"com.microsoft::{title}", *operands, **attributes)


def int8_weights(*shape: int) -> Operand:
    return weights(*shape, dtype=np.int8, between=(-60, 60))


def packed(*shape: int) -> Operand:
    return weights(*shape, dtype=np.uint8, between=(0, 256))


def scales(*shape: int) -> Operand:
    return weights(*shape, between=(0.001, 0.01))


def repeated(value: int, dtype: Any = np.int32) -> Operand:
    """One for each entry of the batch."""
    return Operand(lambda rng, growth: np.full(growth, value, dtype))


def small(*shape: int) -> Operand:
    return data(*shape, between=(-0.1, 0.1))


def crops(rng: np.random.Generator, growth: int) -> Any:
    corners = rng.random((100 * growth, 2), np.float32) / 2
    return np.hstack([corners, corners + 0.4])


ROWS = [
    *(ms(name, data(*MATRIX)) for name in ("Gelu", "QuickGelu")),
    *(ms(name, HIDDEN, GAIN) for name in ("BiasGelu", "FastGelu")),
    ms("SkipLayerNormalization", HIDDEN, HIDDEN, GAIN, GAIN),
    ms("SkipSimplifiedLayerNormalization", HIDDEN, HIDDEN, GAIN),
    ms("GatedRMSNorm", HIDDEN, weights(128), HIDDEN),
    ms("GatedAdd", HIDDEN, HIDDEN, data(1, TOKENS, 1)),
    ms("LinearAttentionGate", data(8, 2048, 32), weights(32), weights(32), data(8, 2048, 32), outputs=2),
    ms(
        "GatedDeltaNet",
        *[small(1, TOKENS, 8, 64)] * 3,
        None,
        data(1, TOKENS, 8, between=(-1, -0.1)),
        data(1, TOKENS, 8, between=(0.1, 0.9)),
        outputs=2,
    ),
    ms(
        "EmbedLayerNormalization",
        WORDS,
        None,
        weights(100, WIDTH),
        weights(TOKENS, WIDTH),
        None,
        GAIN,
        GAIN,
        outputs=2,
    ),
    ms(
        "QEmbedLayerNormalization",
        WORDS,
        None,
        packed(100, WIDTH),
        packed(TOKENS, WIDTH),
        None,
        packed(WIDTH),
        packed(WIDTH),
        None,
        *[U8[0], U8[0], None, U8[0], U8[0]],
        *[U8[1], U8[1], None, U8[1], U8[1]],
        outputs=2,
    ),
    ms("RotaryEmbedding", data(1, 12, TOKENS, 64), indices(TOKENS, 1, TOKENS), TURNS, TURNS),
    ms(
        "MRotaryEmbedding",
        data(1, 12, TOKENS, 64),
        indices(TOKENS, 3, 1, TOKENS, grows=1),
        TURNS,
        TURNS,
        mrope_section=[8, 12, 12],
    ),
    ms("Attention", HIDDEN, weights(WIDTH, 3 * WIDTH), weights(3 * WIDTH), num_heads=12),
    ms(
        "QAttention",
        HIDDEN_BYTES,
        int8_weights(WIDTH, 3 * WIDTH),
        weights(3 * WIDTH),
        U8[0],
        S8[0],
        None,
        U8[1],
        S8[1],
        num_heads=12,
    ),
    ms("MultiHeadAttention", HIDDEN, HIDDEN, HIDDEN, num_heads=12),
    ms(
        "GroupQueryAttention",
        HIDDEN,
        data(1, TOKENS, 256),
        data(1, TOKENS, 256),
        None,
        None,
        repeated(TOKENS - 1),
        const(TOKENS, np.int32),
        num_heads=12,
        kv_num_heads=4,
        outputs=3,
    ),
    ms("FusedConv", FEATURES, weights(64, 64, 3, 3), activation="Relu", **SAME),
    ms("FusedGemm", data(TOKENS, WIDTH), weights(WIDTH, WIDTH), GAIN, activation="Relu"),
    ms("FusedMatMul", data(12, TOKENS, 64), data(12, TOKENS, 64), transB=1, alpha=0.125),
    ms("DynamicQuantizeMatMul", HIDDEN, int8_weights(WIDTH, WIDTH), *S8),
    ms("MatMulIntegerToFloat", HIDDEN_BYTES, int8_weights(WIDTH, WIDTH), U8[0], S8[0], U8[1], S8[1]),
    ms("QGemm", data(TOKENS, WIDTH, dtype=np.uint8), *U8, int8_weights(WIDTH, WIDTH), *S8, differs=SATURATES),
    ms("MatMulInteger16", data(TOKENS, 256, dtype=np.int16), weights(256, 256, dtype=np.int16)),
    ms(
        "MatMulNBits",
        data(1, 2048),
        packed(2048, 64, 16),
        scales(2048, 64),
        K=2048,
        N=2048,
        block_size=32,
        bits=4,
    ),
    ms(
        "MatMulBnb4",
        data(1, 1024),
        packed(1024 * 512),
        scales(1024 * 16),
        K=1024,
        N=1024,
        block_size=64,
        quant_type=1,
    ),
    ms(
        "GatherBlockQuantized",
        packed(8192, WIDTH // 2),
        indices(8192, 512),
        scales(8192, WIDTH // 32),
        block_size=32,
        bits=4,
    ),
    ms(
        "DynamicQuantizeLSTM",
        data(100, 1, 256),
        *[int8_weights(1, 256, 1024)] * 2,
        *[None] * 5,
        *[const([0.001], np.float32), const([0], np.int8)] * 2,
        hidden_size=256,
        differs=IN_FLOAT,
    ),
    ms(
        "MoE",
        data(TOKENS, 256),
        data(TOKENS, EXPERTS),
        weights(EXPERTS, 512, 256),
        None,
        weights(EXPERTS, 256, 512),
        k=2,
        activation_type="relu",
    ),
    ms(
        "QMoE",
        data(TOKENS, 256),
        data(TOKENS, EXPERTS),
        packed(EXPERTS, 1024, 128),
        scales(EXPERTS, 1024),
        None,
        packed(EXPERTS, 256, 256),
        scales(EXPERTS, 256),
        k=2,
        activation_type="swiglu",
        swiglu_fusion=1,
        normalize_routing_weights=1,
    ),
    *(ms(name, MATRIX_BYTES, *U8, MATRIX_BYTES, *U8, *U8) for name in ("QLinearAdd", "QLinearMul")),
    *(ms(name, MATRIX_BYTES, *U8, *U8) for name in ("QLinearSigmoid", "QLinearLeakyRelu")),
    ms("QLinearSoftmax", MATRIX_BYTES, *U8, scalar(1 / 256), const(0, np.uint8), opset=13),
    ms("QLinearWhere", data(*MATRIX, dtype=np.bool_), MATRIX_BYTES, *U8, MATRIX_BYTES, *U8, *U8),
    ms("QLinearConcat", *U8, BYTES, *U8, BYTES, scalar(0.03), U8[1], axis=1),
    ms("QLinearAveragePool", BYTES, *U8, *U8, **HALVES),
    ms("QLinearGlobalAveragePool", data(1, 1280, 7, 7, dtype=np.uint8), *U8, *U8),
    ms("NhwcMaxPool", data(1, 112, 112, 64, dtype=np.uint8), **HALVES),
    ms("CDist", data(1000, 64), weights(500, 64), metric="sqeuclidean"),
    ms("Inverse", data(2000, 4, 4), differs="random matrices are ill-conditioned"),
    ms(
        "CropAndResize",
        data(1, 128, 38, 50, grows=None),
        Operand(crops),
        data(100, dtype=np.int32, between=(0, 1)),
        const([14, 14], np.int32),
    ),
    ms("DynamicTimeWarping", data(100, 1500)),
    ms("MurmurHash3", data(100_000, dtype=np.int32)),
    ms("UnfoldTensor", data(1, 160000), dim=1, size=400, step=160),
    ms("Unique", data(100_000), outputs=3),
]
