"""Checks of a single operator of ONNX Runtime's domain, named without it."""

import numpy as np

from support import operators
from support.compare import assert_runtimes_agree, run_onnxruntime
from support.models import OPSET, one_node


def model_of(op, *inputs, **options):
    """The model and its feeds."""
    arrays = [None if value is None else np.asarray(value) for value in inputs]
    return one_node(f"com.microsoft::{op}", *arrays, **options)


def onnxruntime_gives(op, *inputs, **options):
    return list(run_onnxruntime(*model_of(op, *inputs, **options)).values())


def matches(op, *inputs, **options):
    operators.matches_onnxruntime(f"com.microsoft::{op}", *inputs, **options)


def gives(expected, op, *inputs, tolerance=operators.TOLERANCE, **options):
    """For what ONNX Runtime runs only on a GPU. `expected` is an array, or a list of one for each output."""
    expected = expected if isinstance(expected, list) else [expected]
    assert_runtimes_agree(*model_of(op, *inputs, outputs=len(expected), **options), expected, tolerance)


def refuses(message, op, *inputs, **options):
    operators.refuses(message, f"com.microsoft::{op}", *inputs, opset=OPSET, **options)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
