"""The test of whether two runtimes gave the same answer."""

import math
from typing import Any

import numpy as np

from bench.zoo import Tensors


def relative_error(actual: Any, expected: Any) -> float:
    """The largest error as a fraction of the largest value.

    Infinite where types or shapes differ, integers are unequal, or a value is not finite.
    """
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return math.inf
    if not np.issubdtype(expected.dtype, np.floating):
        return 0.0 if np.array_equal(actual, expected) else math.inf
    error = float(np.abs(actual - expected).max(initial=0))
    largest = float(np.abs(expected).max(initial=0))
    if error == 0:
        return 0.0
    return error / largest if math.isfinite(error) and largest > 0 else math.inf


def distance(actual: Any, expected: Any) -> float:
    """The root mean square of the error, as a fraction of that of the values."""
    if math.isinf(relative_error(actual, expected)):
        return math.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def quantized_disagreements(actual: Tensors, exact: Tensors, fp32: Tensors, slack: float = 1) -> list[str]:
    """One line for each output that is further from an exact run than that run is from the fp32 model.

    No fixed tolerance suits a quantised network. Two correct runtimes soon round some activation to different
    integers, and from there on their rounding errors are unrelated. But they share the errors of the weights,
    so they stay closer to each other than to fp32; a wrong scale or zero point, or saturated sums, do not.
    """
    lines = []
    for name, wanted in exact.items():
        allowed = slack * distance(fp32[name], wanted)
        if name not in actual:
            lines.append(f"{name} is missing")
        elif (error := distance(actual[name], wanted)) > allowed:
            lines.append(f"{name} is {error:.1e} from an exact run, where {allowed:.1e} is allowed")
    return lines


def disagreements(actual: Tensors, expected: Tensors, tolerance: float) -> list[str]:
    """One line for each expected output that is missing or out of tolerance."""
    lines = []
    for name, wanted in expected.items():
        if name not in actual:
            lines.append(f"{name} is missing")
        elif (error := relative_error(actual[name], wanted)) > tolerance:
            lines.append(
                f"{name} differs by {error:.1e} of its largest value"
                f" ({describe(actual[name])}, expected {describe(wanted)})"
            )
    return lines


def amplified_disagreements(actual: Tensors, peer: Tensors, exact: Tensors, tolerance: float) -> list[str]:
    """For a model that amplifies rounding, where the peer itself is out of tolerance of an exact run."""
    return [
        line
        for name, wanted in exact.items()
        for line in disagreements(
            actual, {name: wanted}, max(tolerance, 2 * relative_error(peer[name], wanted))
        )
    ]


def describe(tensor: Any) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"
