"""Plain descriptions of models and engines."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output."""

    name: str
    # Of the tensor, of a sequence's tensors, or of a map's values. Strings are `object`.
    dtype: np.dtype[Any] | None
    # Each size is a number, a symbol, or None if unknown. It is itself None where the rank is unknown.
    shape: tuple[int | str | None, ...] | None
    # "tensor", "sequence", "map", "map_sequence" or "unknown".
    kind: str = "tensor"
    optional: bool = False
    key_dtype: np.dtype[Any] | None = None


@dataclass(frozen=True)
class NodeInfo:
    """One node of a network's main graph."""

    name: str
    op: str
    opset: int
    inputs: list[str]
    outputs: list[str]
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class EpContextInfo:
    """An EPContext node: an engine that was compiled for one of ONNX Runtime's execution providers."""

    # The provider that can run it; the node's `source`.
    provider: str
    sdk_version: str
    hardware: str
    # The engine's size if it is inside the model; or else its file, as the model names it.
    embedded_bytes: int
    file: str


@dataclass(frozen=True)
class ModelInfo:
    """What a file says about itself."""

    format: str
    ir_version: int
    # As ONNX spells it: "0.0.8".
    ir_version_string: str
    # The default domain is "".
    opsets: dict[str, int]
    producer_name: str
    producer_version: str
    metadata: dict[str, str]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    # How many nodes there are of each operator.
    operators: dict[str, int]
    parameter_count: int
    weight_bytes: int
    file_bytes: int
    data_files: list[str]
    ep_contexts: list[EpContextInfo]
    overridable_inputs: list[TensorInfo]
    # What its author wrote about the model, and about its main graph.
    domain: str
    model_version: int
    description: str
    graph_name: str
    graph_description: str


@dataclass(frozen=True)
class FallbackEvent:
    """A backend that was passed over for the next in the list."""

    backend: str
    code: str
    cause: str
