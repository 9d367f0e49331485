"""Operators that work along an axis, and those that select."""

from typing import Any

import numpy as np

from bench.operators.row import (
    FLOATS,
    MATRIX,
    NUMBERS,
    Operand,
    Row,
    const,
    data,
    for_types,
    indices,
    op,
    scalar,
    weights,
)

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
# A shape, and the axis that is worked along.
AXES = {"last": ((4096, 256), 1), "short last": ((262144, 4), 1), "channels": ((1, 21, 256, 256), 1)}
NEAR_ONE = (0.9, 1.1)


def along(label: str, shape: tuple[int, ...], axis: int) -> list[Row]:
    x = data(*shape)
    return [
        *(op(f"Reduce{name} {label}", data(*shape, between=NEAR_ONE), const([axis])) for name in REDUCTIONS),
        *(
            op(f"{name} {label}", x, axis=axis)
            for name in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization")
        ),
        op(f"CumSum {label}", x, const(axis)),
        op(f"CumProd {label}", data(*shape, between=NEAR_ONE), const(axis), version=26),
        op(f"TopK 2 {label}", x, const([2]), axis=axis, outputs=2),
    ]


def typed(dtype: Any) -> list[Row]:
    x = data(*MATRIX, dtype=dtype)
    return [
        op("ReduceSum first", x, const([0])),
        op("ReduceMax", x, const([1])),
        op("ArgMax", x, axis=1),
        op("TopK 50 of a vocabulary", data(8, 50000, dtype=dtype), const([50]), outputs=2),
        op("NonZero", data(512, 512, dtype=dtype, between=(0, 2))),
    ]


def normalised(dtype: Any) -> list[Row]:
    x, gain = data(*MATRIX, dtype=dtype), weights(MATRIX[1], dtype=dtype)
    return [op("Softmax", x), op("LayerNormalization", x, gain, gain), op("RMSNormalization", x, gain)]


def boxes(count: int) -> Operand:
    def make(rng: np.random.Generator, growth: int) -> Any:
        corners = 600 * rng.random((1, count * growth, 2), np.float32)
        return np.concatenate([corners, corners + 10 + 60 * rng.random(corners.shape, np.float32)], axis=-1)

    return Operand(make)


def rare_scores(classes: int, count: int) -> Operand:
    return Operand(lambda rng, growth: rng.random((1, classes, count * growth), np.float32) ** 40)


IMAGE, GAIN = data(1, 64, 128, 128), weights(64, between=NEAR_ONE)

ROWS = [
    *(row for label, (shape, axis) in AXES.items() for row in along(label, shape, axis)),
    *for_types(NUMBERS, typed),
    *for_types(FLOATS, normalised),
    op("ReduceSum all", data(*MATRIX, between=NEAR_ONE)),
    op("ReduceMean axes apart", data(8, 64, 48, 48), const([0, 2, 3])),
    op("ReduceMean over pixels of 3", data(1, 640, 640, 3, between=NEAR_ONE), const([1, 2])),
    op("ReduceMax bool", data(*MATRIX, dtype=np.bool_), const([1])),
    op("CumSum first", data(1024, 512), const(0)),
    op("CumSum int64", data(1_000_000, dtype=np.int64), const(0)),
    op("TopK whole sort", data(1, 50000), const([50000]), outputs=2),
    op("SimplifiedLayerNormalization", data(*MATRIX), weights(MATRIX[1]), version=17),
    op("BatchNormalization", IMAGE, GAIN, GAIN, GAIN, GAIN),
    op("InstanceNormalization", IMAGE, GAIN, GAIN),
    op("GroupNormalization", IMAGE, GAIN, GAIN, num_groups=8),
    op("MeanVarianceNormalization", IMAGE),
    op("LRN", data(1, 96, 55, 55), size=5),
    *(op(name, IMAGE, version=21) for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")),
    op("NegativeLogLikelihoodLoss", data(512, 2000), indices(2000, 512), version=21),
    op("SoftmaxCrossEntropyLoss", data(512, 2000), indices(2000, 512)),
    op(
        "NonMaxSuppression of 80 classes",
        boxes(8400),
        rare_scores(80, 8400),
        const([100]),
        const([0.5], np.float32),
        const([0.25], np.float32),
    ),
    op(
        "NonMaxSuppression with no cap",
        boxes(3000),
        data(1, 1, 3000, between=(0, 1), grows=2),
        const([2**62]),
        scalar(0.5),
    ),
    op("NonZero bool", data(512, 512, dtype=np.bool_)),
    op("Compress rows", data(25200, 85), data(25200, dtype=np.bool_), axis=0),
    op("Compress elements", data(*MATRIX), data(MATRIX[0] * MATRIX[1], dtype=np.bool_)),
    op("Unique", data(100_000)),
    op("Unique labels", indices(20, 100_000), outputs=4),
    op("Unique rows", indices(30, 2000, 3), axis=0, outputs=2),
    op("Det", data(10000, 3, 3)),
]
