import pytest

import planish
from support import from_text, normal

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
