"""How far the fast kernels' sums are from the reference kernels', which sum in double."""

import numpy as np
import pytest

import planish
from support import from_nodes, node, normal


@pytest.mark.parametrize(("channels", "taps"), [(512, 3), (512, 5), (208, 4), (96, 7)])
def test_winograd_in_one_dimension_rounds_little_however_deep(channels, taps):
    inputs = {"x": normal(1, channels, 200)}
    model = from_nodes([node("Conv", "x w")], inputs, "y", {"w": normal(64, channels, taps)})
    engine = planish.build(model)
    assert any("1-D winograd" in step.kernel for step in planish.profile(engine, inputs, runs=1).steps)
    exact = planish.build(model, optimize=False).run(inputs)["y"]
    assert np.linalg.norm(engine.run(inputs)["y"] - exact) < 6e-7 * np.linalg.norm(exact)
