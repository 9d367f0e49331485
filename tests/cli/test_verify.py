"""Planted mistakes are in tests/api/bisect_test.cpp. Here a tolerance of 0 makes rounding a mismatch."""

import numpy as np
import pytest

from support import from_text, normal
from support.command import command, command_json, saved


@pytest.fixture(params=["model", "engine"])
def source(request):
    text = "g (float[8,32] x) => (y, n) { n = Neg(x) a = MatMul(n, w) y = Mul(a, scale) }"
    model = saved(from_text(text, {"w": normal(32, 16), "scale": normal(16)}))
    if request.param == "model":
        return model
    command("build", model, "-o", "engine")
    return "engine"


def test_a_match(source):
    result = command_json("verify", source)
    assert (result["passed"], result["fault"]) == (True, None)
    assert 0 < result["outputs"][0]["error"] < 1e-5
    assert "matches" in command("verify", source, "--no-optimize", "--tolerance", "0").stdout


def test_a_mismatch_names_the_pass_and_its_node(source):
    result = command_json("verify", source, "--tolerance", "0", status=1)
    assert [output["passed"] for output in result["outputs"]] == [False, True]
    fault = result["fault"]
    assert (fault["kind"], fault["culprits"], fault["node"]["node_index"]) == ("pass", ["fold-affine"], 2)
    assert "--disable fold-affine" in command("verify", source, "--tolerance", "0", status=1).stdout


def test_a_mismatch_in_the_backend_names_the_node_and_its_kernel(source):
    fault = command_json("verify", source, "--tolerance", "0", "--disable", "fold-affine", status=1)["fault"]
    assert (fault["kind"], fault["culprits"]) == ("lowering", ["cpu-dense"])
    assert fault["node"]["op"] == "MatMul"
    assert fault["kernels"]

    fault = command_json(
        "verify", source, "--tolerance", "0", "--disable", "fold-affine,cpu-dense", status=1
    )["fault"]
    assert (fault["kind"], fault["culprits"], fault["node"]["op"]) == ("kernel", fault["kernels"], "MatMul")


@pytest.mark.parametrize(
    ("text", "said"),
    [("a = Abs(x)  n = Neg(a)  y = Log(n)", "only NaN"), ("z = Sub(x, x)  y = NonZero(z)", "no elements")],
)
def test_it_says_when_nothing_finite_was_compared(text, said):
    model = saved(from_text(f"g (float[64] x) => (y) {{ {text} }}"))
    done = command("verify", model)
    assert "nothing is proved" in done.stdout and " ok" not in done.stdout and said in done.stderr
    model = saved(from_text(f"g (float[64] x) => (y, w) {{ {text}  w = Neg(x) }}"))
    assert [output["compared"] for output in command_json("verify", model)["outputs"]] == [0, 64]


def test_random_operators_draw_alike_on_both_sides():
    model = saved(from_text("g (float[64] x) => (y) { r = RandomNormalLike(x) y = Add(x, r) }"))
    assert command_json("verify", model)["passed"]


def test_data_that_the_model_refuses_is_an_error_and_no_mismatch():
    model = saved(from_text("g (int64[1] i) => (y) { y = Gather(table, i) }", {"table": normal(3)}))
    np.save("i.npy", [7])
    assert command_json("verify", model, "-i", "i.npy", status=1)["error"]["diagnostics"][0]["op"] == "Gather"
