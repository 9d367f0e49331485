"""An attribute that its operator lacks is refused, exactly where ONNX Runtime refuses it."""

import collections
import functools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import planish
from support import from_nodes, from_text, node, normal, run, run_onnxruntime

X = {"x": normal(1, 4, 8)}
# Made by the first release from `y = ReduceSum<axes=[1]>(x)  s = Shape<start=1>(x)` at opset 13.
UNCHECKED_ENGINE = Path(__file__).parent / "unchecked-attributes.planish"
# ONNX Runtime does not look at the name of Constant's one attribute, and leaves the other to TensorRT.
UNLISTED = {"Constant", "EfficientNMS_TRT"}


def problems(model):
    return [(problem.op, problem.message) for problem in planish.check(model)]


@pytest.mark.parametrize(
    ("op", "opset", "attribute", "advice"),
    [
        ("ReduceMean", 18, "axes", "from opset 18 it is input 1"),
        ("ReduceSum", 13, "axes", "from opset 13 it is input 1"),
        ("Unsqueeze", 13, "axes", "from opset 13 it is input 1"),
        ("Clip", 21, "max", "from opset 11 it is input 2"),
        ("Pad", 2, "paddings", "from opset 2 it is the attribute pads"),
        ("Gemm", 9, "broadcast", "it was removed in opset 7"),
        ("Shape", 13, "start", "it needs opset 15 or later"),
        ("ReduceSum", 11, "axis", 'did you mean "axes"?'),
        ("MaxPool", 17, "stride", 'did you mean "strides"?'),
        ("ReduceSum", 13, "axis", 'if "axes" is meant, from opset 13 it is input 1'),
        ("Softmax", 13, "dim", "it takes axis"),
        ("Relu", 14, "consumed_inputs", "it takes none"),
    ],
)
def test_the_error_says_what_to_write_instead(op, opset, attribute, advice):
    model = from_nodes([node(op, "x", **{attribute: [1]})], X, opset=opset)
    assert problems(model) == [(op, f'has no attribute "{attribute}"; {advice}')]
    with pytest.raises(planish.Error, match=re.escape(advice)) as caught:
        planish.build(model)
    assert caught.value.code == "invalid_node"


def test_branches_and_functions_are_checked_and_every_problem_is_listed():
    model = from_text("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2,3] x, bool c) => (y) {
          a = If(c) <then_branch = t () => (p) { p = ReduceMax<axes=[1]>(x) },
                     else_branch = e () => (q) { q = Identity(x) }>
          b = local.Mean<over=[0]>(a)
          y = Invented(b)
        }
        <domain: "local", opset_import: ["": 18]>
        Mean <over> (v) => (w) { w = ReduceMean<axes: ints = @over>(v) }""")
    assert [op for op, _ in problems(model)] == ["ReduceMax", "ReduceMean", "Invented"]


@pytest.mark.parametrize(
    ("op", "inputs", "attribute"), [("Relu", "x", "__tag"), ("LayerNormalization", "x scale", "tag")]
)
def test_what_onnxruntime_tolerates_runs(op, inputs, attribute):
    model = from_nodes([node(op, inputs, **{attribute: 1})], X, constants={"scale": normal(8)})
    np.testing.assert_allclose(run(model, X)["y"], run_onnxruntime(model, X)["y"], atol=1e-5)


def test_an_engine_from_before_the_check_answers_as_it_did(caplog):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    loaded = planish.load(UNCHECKED_ENGINE)
    assert loaded.rebuilt
    assert 'has no attribute "axes"' in caplog.text
    rebuilt = planish.build(UNCHECKED_ENGINE)
    for engine in (loaded, rebuilt, planish.load(rebuilt.serialize(), use_compiled=False)):
        outputs = engine.run({"x": x})
        assert outputs["y"].tolist() == [[15]]
        assert outputs["s"].tolist() == [3]


def test_joining_opsets_leaves_no_withdrawn_attribute():
    old = from_text("g (float[2,2] x) => (h) { h = Gemm<broadcast=1>(x, x, x) }", opset=6)
    new = from_text("g (float[2,2] h) => (y) { y = Relu(h) }")
    written = planish.parse(old).compose(planish.parse(new), {"h": "h"}).serialize()
    x = normal(2, 2)
    np.testing.assert_allclose(run_onnxruntime(written, {"x": x})["y"], np.maximum(x @ x + x, 0), atol=1e-6)


@functools.cache
def schemas():
    """By domain, operator and version: ONNX's own, and those that only ONNX Runtime has."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    table = collections.defaultdict(lambda: collections.defaultdict(dict))
    for schema in [*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]:
        table[schema.domain][schema.name][schema.since_version] = schema
    return table


def lone_node(schema, opset, attributes):
    names = [f"x{i}" for i in range(schema.min_input)]
    outputs = [f"y{i}" for i in range(max(1, schema.min_output))]
    made = helper.make_node(schema.name, names, outputs, domain=schema.domain, **dict.fromkeys(attributes, 1))
    return from_nodes([made], dict.fromkeys(names, X["x"]), outputs, opset={schema.domain: opset})


def refused_attributes(model):
    """None if the operator is unknown."""
    found = planish.check(model)
    if any(problem.code == "unsupported_operator" for problem in found):
        return None
    matches = (re.match(r'has no attribute "(\w+)"', problem.message) for problem in found)
    return {match[1] for match in matches if match}


def onnxruntime_verdict(schema):
    """Whether it refuses an invented attribute. None if it lacks the operator, or never gets that far."""
    with pytest.raises(Exception, match=r"ONNXRuntimeError|Required inputs") as caught:
        run_onnxruntime(lone_node(schema, schema.since_version, ["invented"]))
    if re.search("No Op registered|is not a registered|is deprecated|under development", str(caught.value)):
        return None
    return "Unrecognized attribute" in str(caught.value)


@pytest.mark.parametrize("domain", ["", "ai.onnx.ml", "ai.onnx.preview", "com.microsoft"])
def test_the_lists_are_those_of_the_schemas(domain):
    wrong, compared = [], 0
    for name, versions in schemas()[domain].items():
        ever = {attribute for schema in versions.values() for attribute in schema.attributes}
        candidates = (ever | {"invented"}) - {"consumed_inputs"}
        for since, schema in versions.items():
            last = min((later - 1 for later in versions if later > since), default=since)
            if schema.deprecated or name in UNLISTED:
                continue
            for opset in {since, last}:
                refused = refused_attributes(lone_node(schema, opset, candidates | set(schema.attributes)))
                if refused is None:
                    continue
                compared += 1
                lacking = (
                    set() if onnxruntime_verdict(schema) is False else candidates - set(schema.attributes)
                )
                if refused != lacking:
                    wrong.append(f"{name}-{opset} refuses {refused - lacking} and takes {lacking - refused}")
    assert not wrong, "\n".join(wrong)
    assert compared > 0
