"""How onnxruntime describes a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planish._types import ModelInfo, TensorInfo

# In the order of their numbers in ONNX, from 1.
ELEMENT_TYPES = (
    *(
        "float32",
        "uint8",
        "int8",
        "uint16",
        "int16",
        "int32",
        "int64",
        "object",
        "bool",
        "float16",
        "float64",
    ),
    *("uint32", "uint64", "complex64", "complex128", "bfloat16"),
)
_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}


@dataclass
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]

    def __str__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    return _TYPE_NAMES.get(name, name.replace("_", ""))


def node_arg(declared: TensorInfo, inferred: TensorInfo) -> NodeArg:
    """What the file declares, with the types and the fixed sizes that the build has found."""
    info = inferred if declared.kind == "unknown" or declared.dtype is None else declared
    text = f"tensor({type_name(info.dtype)})"
    if info.kind.startswith("map"):
        text = f"map({type_name(info.key_dtype)},{text})"
    if info.kind.endswith("sequence"):
        text = f"seq({text})"
    if info.optional:
        text = f"optional({text})"
    shape, found = declared.shape, inferred.shape
    if info.kind != "tensor":
        return NodeArg(info.name, text, [])
    if found is None:
        return NodeArg(info.name, text, list(shape or ()))
    if shape is None or len(shape) != len(found):
        shape = (None,) * len(found)
    # The build gives a formula, such as "2*n", where ONNX would leave a size unknown.
    known = [size if isinstance(size, int) or str(size).isidentifier() else None for size in found]
    return NodeArg(
        info.name,
        text,
        [
            ours if isinstance(ours, int) or not given else given
            for given, ours in zip(shape, known, strict=True)
        ],
    )


def metadata_of(info: ModelInfo) -> ModelMetadata:
    return ModelMetadata(
        info.producer_name,
        info.graph_name,
        info.domain,
        info.description,
        info.graph_description,
        info.model_version,
        info.metadata,
    )
