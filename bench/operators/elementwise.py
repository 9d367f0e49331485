"""Functions of each element, casts, and generators."""

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from bench.operators.row import (
    ALL_TYPES,
    FLOATS,
    MATRIX,
    NUMBERS,
    Operand,
    Row,
    const,
    data,
    for_types,
    op,
    scalar,
    weights,
)

OF_ANY_VALUE = [
    "Asinh",
    "Atan",
    "Ceil",
    "Celu",
    "Cos",
    "Cosh",
    "Elu",
    "Erf",
    "Floor",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "IsInf",
    "IsNaN",
    "LeakyRelu",
    "Mish",
    "Round",
    "Selu",
    "Shrink",
    "Sign",
    "Sin",
    "Sinh",
    "Softplus",
    "Softsign",
    "Swish",
    "ThresholdedRelu",
]
OF_A_FRACTION = ["Acos", "Asin", "Atanh", "Tan"]
RANDOM = "each runtime has its own generator"


def matrix(dtype: Any = np.float32, between: tuple[float, float] | None = None) -> Operand:
    return data(*MATRIX, dtype=dtype, between=between)


def line(dtype: Any) -> Operand:
    return data(MATRIX[1], dtype=dtype, between=(1, 50), grows=None)


def arithmetic(dtype: Any) -> list[Row]:
    binary = [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Max",
        "Min",
        "Equal",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
    ]
    return [
        *(op(name, matrix(dtype), line(dtype)) for name in binary),
        op("Abs", matrix(dtype)),
        op("Neg", matrix(dtype)),
        op("Clip", matrix(dtype), const(0, dtype), const(6, dtype)),
        op("Pow square", matrix(dtype), const(2, dtype)),
        op("Where", matrix(np.bool_), matrix(dtype), line(dtype)),
    ]


def analysis(dtype: Any) -> list[Row]:
    return [op(name, matrix(dtype, (0.1, 3))) for name in ("Exp", "Log", "Relu", "Sigmoid", "Sqrt", "Tanh")]


def bits(dtype: Any) -> list[Row]:
    return [
        *(op(name, matrix(dtype), line(dtype)) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod")),
        op("BitwiseNot", matrix(dtype)),
    ]


def casts(dtype: Any) -> list[Row]:
    targets = {
        "float32": TensorProto.FLOAT,
        "float16": TensorProto.FLOAT16,
        "int32": TensorProto.INT32,
        "int64": TensorProto.INT64,
        "bool": TensorProto.BOOL,
    }
    return [
        op(f"Cast to {name} from", matrix(dtype), to=code)
        for name, code in targets.items()
        if name != str(np.dtype(dtype))
    ]


ROWS = [
    *(op(name, matrix()) for name in OF_ANY_VALUE),
    op("Reciprocal", matrix(between=(0.5, 2))),
    *(op(name, matrix(between=(-0.9, 0.9))) for name in OF_A_FRACTION),
    *for_types(NUMBERS, arithmetic),
    *for_types(FLOATS, analysis),
    *for_types((np.uint8, np.int32, np.int64), bits),
    *for_types(ALL_TYPES, casts),
    *(op(name, matrix(np.bool_), matrix(np.bool_)) for name in ("And", "Or", "Xor", "Equal bool")),
    op("Not", matrix(np.bool_)),
    op("Acosh", matrix(between=(1, 9))),
    op("Add uint8", matrix(np.uint8), matrix(np.uint8)),
    op("Add to pixels of 3", data(1, 640, 640, 3), weights(3)),
    op("Mul by a column", data(262144, 4), data(262144, 1)),
    op("Mod float32", matrix(), scalar(0.3), fmod=1),
    op("Pow", matrix(between=(0.1, 3)), scalar(1.7)),
    op("PRelu", data(1, 64, 128, 128), weights(64, 1, 1)),
    op("Sum", matrix(), matrix(), matrix()),
    op("Mean", matrix(), matrix(), matrix()),
    op("BitShift", matrix(np.uint32), const(3, np.uint32), direction="LEFT"),
    op("BitCast", matrix(), to=TensorProto.INT32, version=26),
    op("Affine", matrix(), alpha=2.0, beta=1.0, version=9),
    op("Scale", matrix(), scale=2.0, version=9),
    op("ScaledTanh", matrix(), alpha=2.0, beta=0.5, version=9),
    op("ParametricSoftplus", matrix(), alpha=2.0, beta=0.5, version=9),
    op("ImageScaler", data(1, 3, 640, 640), scale=2.0, bias=[1.0, 2.0, 3.0], version=9),
    op("QuantizeLinear", matrix(), scalar(0.02), const(128, np.uint8)),
    op(
        "QuantizeLinear by channel",
        data(1, 64, 128, 128),
        weights(64, between=(0.02, 0.04)),
        weights(64, dtype=np.uint8),
    ),
    op("DequantizeLinear", matrix(np.uint8), scalar(0.02), const(128, np.uint8)),
    op(
        "DequantizeLinear by channel",
        data(1, 64, 128, 128, dtype=np.int8),
        weights(64),
        weights(64, dtype=np.int8),
    ),
    op("DynamicQuantizeLinear", matrix(), outputs=3),
    op("Range", const(0), Operand(lambda rng, growth: 1_000_000 * growth), const(1)),
    op(
        "ConstantOfShape",
        Operand(lambda rng, growth: np.array([1024 * growth, 1024])),
        value=numpy_helper.from_array(np.ones(1, np.float32)),
    ),
    op("RandomNormal", shape=MATRIX, differs=RANDOM, version=21),
    op("RandomUniform", shape=MATRIX, differs=RANDOM, version=21),
    op("RandomNormalLike", matrix(), differs=RANDOM, version=21),
    op("RandomUniformLike", matrix(), differs=RANDOM, version=21),
    op("Bernoulli", matrix(between=(0, 1)), differs=RANDOM, version=21),
    op("Multinomial", data(8, 50000), differs=RANDOM, version=21),
]
