import numpy as np
import pytest

import planish
from support import from_text, normal
from support.onnx_text import assert_computes, refusal

GRAPH = "g (float[1,n,8] x) => (float[1,n,8] y, float[1,n,8] z) { y = MatMul(x, w)  z = Neg(x) }"
WEIGHTS = np.eye(8, dtype=np.float32)[::-1]


@pytest.mark.parametrize("opset", [9, 17])
def test_it_gives_only_those_positions(opset):
    network = planish.parse(from_text(GRAPH, {"w": WEIGHTS}, opset)).slice_output("y", 1, -2)
    x = normal(1, 30, 8)
    assert_computes(network.slice_output("z", 2, 1, 3), {"x": x}, {"y": x[:, -2:, ::-1], "z": -x[..., 1:3]})
    steps = planish.profile(planish.build(network), {"x": x}, runs=1).steps
    assert [step.output_shapes for step in steps if "gemm" in step.kernel] == [[(1, 2, 8)]]


def test_what_the_network_lacks_is_refused():
    network = planish.parse(from_text(GRAPH, {"w": WEIGHTS}))
    assert '"y"' in str(refusal("invalid_option", network.slice_output, "logits", 1, 0))
    assert "no axis 3" in str(refusal("invalid_option", network.slice_output, "y", 3, 0))


def test_a_fixed_input_is_a_copied_constant():
    network = planish.parse(from_text("g (float[2] x, float[n] gain) => (float[2] y) { y = Mul(x, gain) }"))
    gain = np.float32([2, 3])
    fixed = network.fix_input("gain", gain)
    gain[0] = 0
    assert [info.name for info in fixed.inputs] == ["x"]
    assert_computes(fixed, {"x": [1, 2]}, {"y": np.float32([2, 6])})
    assert "gain" in str(refusal("invalid_input", network.fix_input, "gain", gain[None]))
