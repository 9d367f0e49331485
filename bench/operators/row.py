"""One operator with its operands, written as in `op("Add", data(1024, 1024), weights(1024))`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.zoo import Tensors

OPSETS = {"": 24, "ai.onnx.ml": 3, "com.microsoft": 1}
IR_VERSION = 11
# About a million elements, which is more than a second-level cache holds.
MATRIX = (1024, 1024)
FLOATS = (np.float32, np.float16, np.float64)
NUMBERS = (*FLOATS, np.int32, np.int64)
ALL_TYPES = (*NUMBERS, np.uint8, np.bool_)


@dataclass(frozen=True)
class Operand:
    # Takes a generator, and the factor by which the data is to grow.
    make: Callable[[np.random.Generator, int], Any]
    is_constant: bool = False


def random(
    rng: np.random.Generator, shape: Sequence[int], dtype: Any, between: tuple[float, float] | None
) -> Any:
    if dtype is np.bool_:
        return rng.random(shape) < 0.5
    if np.issubdtype(dtype, np.integer):
        low, high = between or (1, 100)
        return rng.integers(int(low), int(high), shape, dtype)
    return (rng.uniform(*between, shape) if between else rng.standard_normal(shape, np.float32)).astype(dtype)


def data(
    *shape: int, dtype: Any = np.float32, between: tuple[float, float] | None = None, grows: int | None = 0
) -> Operand:
    """An input. `grows` is the axis that is longer when the sweep is run at a larger size."""

    def make(rng: np.random.Generator, growth: int) -> Any:
        return random(
            rng, [size * (growth if axis == grows else 1) for axis, size in enumerate(shape)], dtype, between
        )

    return Operand(make)


def indices(limit: int, *shape: int, grows: int | None = 0) -> Operand:
    return data(*shape, dtype=np.int64, between=(0, limit), grows=grows)


def weights(*shape: int, dtype: Any = np.float32, between: tuple[float, float] | None = None) -> Operand:
    """Small by default, so that a recurrence does not amplify rounding."""
    small = (-0.05, 0.05) if np.issubdtype(dtype, np.floating) else None
    return replace(data(*shape, dtype=dtype, between=between or small, grows=None), is_constant=True)


def const(value: Any, dtype: Any = None) -> Operand:
    return Operand(lambda rng, growth: np.asarray(value, dtype), is_constant=True)


def scalar(value: float) -> Operand:
    return const(value, np.float32)


@dataclass(frozen=True)
class Row:
    # With its domain, as in "com.microsoft::Gelu".
    operator: str
    label: str
    operands: Sequence[Operand | None]
    attributes: dict[str, Any]
    outputs: int = 1
    # Of its domain, where that is not the one in `OPSETS`.
    version: int | None = None
    # Why the two runtimes' results cannot be compared closely, if they cannot.
    differs: str = ""
    # For an operator that takes or gives a sequence: the nodes before it and after it.
    before: Sequence[onnx.NodeProto] = field(default=())
    after: Sequence[onnx.NodeProto] = field(default=())

    @property
    def name(self) -> str:
        return f"{self.operator} {self.label}".strip()

    def build(self, growth: int = 1) -> tuple[bytes, Tensors]:
        """A model whose inputs are named i0, i1 and so on, and its feeds."""
        rng = np.random.default_rng(0)
        names = [f"i{i}" if operand else "" for i, operand in enumerate(self.operands)]
        feeds, constants = {}, []
        for name, operand in zip(names, self.operands, strict=True):
            if operand and operand.is_constant:
                constants.append(numpy_helper.from_array(operand.make(rng, growth), name))
            elif operand:
                feeds[name] = np.asarray(operand.make(rng, growth))
        domain, _, operator = self.operator.rpartition("::")
        inputs = self.before[-1].output if self.before else names
        outputs = [f"o{i}" for i in range(self.outputs)]
        nodes = [
            *self.before,
            helper.make_node(operator, inputs, outputs, domain=domain, **self.attributes),
            *self.after,
        ]
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
        opsets = OPSETS | ({domain: self.version} if self.version else {})
        graph = helper.make_graph(nodes, "row", declared, results, constants)
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        return helper.make_model(
            graph, opset_imports=imports, ir_version=IR_VERSION
        ).SerializeToString(), feeds


def op(
    title: str,
    *operands: Operand | None,
    outputs: int = 1,
    version: int | None = None,
    differs: str = "",
    **attributes: Any,
) -> Row:
    """`title` is the operator, and then whatever tells its rows apart."""
    operator, _, label = title.partition(" ")
    return Row(operator, label, operands, attributes, outputs, version, differs)


def for_types(dtypes: Sequence[Any], make: Callable[[Any], Sequence[Row]]) -> list[Row]:
    return [
        replace(row, label=f"{row.label} {np.dtype(dtype)}".strip())
        for dtype in dtypes
        for row in make(dtype)
    ]
