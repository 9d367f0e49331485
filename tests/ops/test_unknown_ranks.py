"""Operators that are spelt in others run where only the run can tell the ranks of their inputs."""

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, assert_runtimes_agree, from_text, normal, run_onnxruntime

SQUEEZE = """
    shape = Shape(x)  size = Gather(shape, last)  is_one = Equal(size, one)
    t = If(is_one) <then_branch = a () => (p) { p = Squeeze(x, last) },
                    else_branch = b () => (q) { q = Identity(x) }>"""


def after_squeeze(rest, constants=None, opset=21, dtype="float"):
    """`t` is `x` without its last axis if that has size 1, as PyTorch writes `squeeze`."""
    constants = {"last": np.int64([-1]), "one": np.int64([1])} | (constants or {})
    return from_text(f"g ({dtype}[n,2,8,w] x) => (y) {{ {SQUEEZE} {rest} }}", constants, opset)


EINSUM = 'y = Einsum<equation = "...c,cd->...d">(t, w)'


@pytest.mark.parametrize(
    ("rest", "constants"),
    [
        (EINSUM, {"w": normal(8, 4)}),
        ('v = ReduceSum<keepdims = 0>(t, one)  y = Einsum<equation = "...j,...j">(v, v)', {}),
        ("y = com.microsoft.FusedMatMul<transA = 1>(t, t)", {}),
        ('e = Einsum<equation = "...i->i...">(t)  y = MeanVarianceNormalization<axes = [0]>(e)', {}),
    ],
)
def test_one_engine_serves_every_rank(rest, constants, optimize):
    model = after_squeeze(rest, constants)
    context = planish.load(planish.build(model, optimize=optimize).serialize()).context()
    for shape in [(3, 2, 8, 1), (3, 2, 8, 8), (1, 2, 8, 1), (3, 2, 8, 1)]:
        inputs = {"x": normal(*shape)}
        assert_close(context.run(inputs), run_onnxruntime(model, inputs))


def test_the_nodes_after_it_know_its_type_and_all_have_fast_kernels():
    rest = 'e = Einsum<equation = "...c,cd->...d">(t, w)  y = MatMul(e, v)'
    engine = planish.build(after_squeeze(rest, {"w": normal(8, 16), "v": normal(16, 16)}))
    assert engine.outputs[0].dtype == np.float32
    steps = planish.profile(engine, {"x": normal(3, 2, 8, 1)}, runs=1).steps
    assert len([step for step in steps if step.flops > 0 and not step.is_reference]) >= 2


def test_float16_computes_in_float32_there_too():
    rest = 'e = Einsum<equation = "...c,...c">(t, t)  y = Sqrt(e)'
    x = np.full((1, 2, 8, 1), 200, np.float16)
    expected = np.full((1, 2), 200 * 8**0.5, np.float16)
    assert_runtimes_agree(after_squeeze(rest, dtype="float16"), {"x": x}, [expected], 0)


def test_inputs_that_do_not_fit_are_named_and_leave_the_context_usable(optimize):
    model = after_squeeze('y = Einsum<equation = "abc->cba">(t)')
    context = planish.build(model, optimize=optimize).context()
    with pytest.raises(planish.Error) as caught:
        context.run({"x": normal(3, 2, 8, 5)})
    assert (caught.value.code, caught.value.diagnostics[0].op) == ("invalid_input", "Einsum")
    x = normal(3, 2, 8, 1)
    assert_close(context.run({"x": x})["y"], x[..., 0].T)


def test_it_is_written_back_as_it_was():
    rest = 'e = Einsum<equation = "...c,cd->...d">(t, w)  y = MatMul(e, w)'
    model = after_squeeze(rest, {"w": normal(8, 8)})
    inputs = {"x": normal(3, 2, 8, 1)}
    written = planish.quantize(model, [inputs]).network.serialize()
    assert "Einsum" in [node.op_type for node in onnx.load_from_string(written).graph.node]
    assert_close(run_onnxruntime(written, inputs), run_onnxruntime(model, inputs), 0.05)
