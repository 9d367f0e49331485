"""Packages that call onnxruntime give the same results with planish.ort in its place."""

import numpy as np
import pytest

from bench.client_programs import PROGRAMS
from bench.clients import run_client


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_package_runs_unchanged(name):
    expected, actual = (np.asarray(run_client(name, on_planish)[0]) for on_planish in (False, True))
    assert expected.size > 0
    if expected.dtype.kind == "f":
        # Piper amplifies rounding.
        np.testing.assert_allclose(actual, expected, atol=2e-3 if name == "piper" else 1e-4)
    else:
        np.testing.assert_array_equal(actual, expected)
