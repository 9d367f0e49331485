"""Planish behind onnxruntime's interface, and as an execution provider inside it.

session = planish.ort.InferenceSession("model.onnx")
planish.ort.install()  # For a whole program; or run it with python -m planish.ort program.py
"""

from planish.ort._errors import (
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from planish.ort._install import install
from planish.ort._model import ModelMetadata, NodeArg
from planish.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from planish.ort._provider import library_path
from planish.ort._providers import get_available_providers, get_device
from planish.ort._session import InferenceSession
from planish.ort._values import IOBinding, OrtValue

__all__ = [
    "EPFail",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "install",
    "library_path",
]
