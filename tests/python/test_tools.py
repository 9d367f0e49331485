import numpy as np
import pytest

import planish
from support import from_text, normal, run
from support.local_sizes import local_sizes

MODEL = from_text(
    "g (float[8,32] x) => (y, n) { n = Neg(x) a = MatMul(n, w) y = Mul(a, scale) }",
    {"w": normal(32, 16), "scale": normal(16)},
)
X = {"x": normal(8, 32)}


def test_profile():
    result = planish.profile(planish.build(MODEL), X, runs=4, threads=1)
    product = result.steps[-1]
    assert (result.runs, product.flops, product.output_shapes) == (4, 2 * 8 * 32 * 16, [(8, 16)])
    assert "MatMul" in [node.op for node in product.nodes]
    assert 0 < product.fastest_seconds <= result.fastest_seconds
    with pytest.raises(ValueError, match="runs"):
        planish.profile(planish.build(MODEL), X, runs=-1)


def test_verify():
    engine = planish.build(MODEL)
    assert planish.verify(engine, X)
    # With no tolerance, rounding is a mismatch.
    result = planish.verify(engine, X, tolerance=0)
    assert not result
    assert [(output.name, bool(output.mismatch)) for output in result.outputs] == [("y", True), ("n", False)]
    assert (result.fault.kind, result.fault.culprits, result.fault.node.op) == (
        "pass",
        ["fold-affine"],
        "Mul",
    )


def test_verify_sees_wrong_scores_beside_boxes():
    """Each score is added to a large number that is then taken away, which float32 sums do not survive."""
    large, scores = 1e5 * normal(300), np.abs(normal(300, seed=1)) / 3
    inputs = {"x": np.stack([large, scores, large], axis=1)}
    weights = np.float32([[0.01, 0.02, 0.01, 0.02, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, -1]])
    model = from_text("g (float[300,3] x) => (y) { y = MatMul(x, w) }", {"w": weights})
    expected = run(model, inputs, optimize=False)["y"]
    errors = abs(run(model, inputs)["y"] - expected)
    assert errors.max() < 1e-5 * expected.max()

    result = planish.verify(planish.build(model), inputs)
    assert not result and result.fault.node.op == "MatMul"
    assert ",4] is" in result.outputs[0].mismatch
    assert result.outputs[0].error == pytest.approx((errors / local_sizes(expected, 1e-4)).max())
