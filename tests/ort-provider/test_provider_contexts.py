"""EPContext models that ONNX Runtime writes through the provider, and those that it gives it to run."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import planish
from support import provider
from support.compare import assert_close, run_onnxruntime
from support.epcontext import edited
from support.models import from_text, normal
from support.provider import CPU, OURS

# The nodes read the inputs, and make the outputs, in the opposite order to the model's.
MODEL = from_text(
    """g (float[n,4] a, float[n,4] b) => (float[n,2] y, float[n,4] difference) {
        difference = Sub(b, a)
        y = MatMul(difference, w)
    }""",
    {"w": normal(4, 2)},
)
CASES = [{"a": normal(n, 4), "b": normal(n, 4, seed=1)} for n in (1, 5)]
EXPECTED = [run_onnxruntime(MODEL, inputs) for inputs in CASES]


def compile_model(model, embed):
    """Gives the path of the result, in a folder that it was not written to."""
    os.mkdir("here")
    compiler = onnxruntime.ModelCompiler(
        provider.options(), model.SerializeToString(), embed_compiled_data_into_model=embed
    )
    compiler.compile_to_file("here/compiled.onnx")
    os.rename("here", "there")
    return "there/compiled.onnx"


@pytest.mark.parametrize("embed", [True, False])
def test_the_compile_api_writes_a_model_that_both_can_load(embed):
    path = compile_model(MODEL, embed)
    (context,) = planish.inspect(path).ep_contexts
    assert (context.provider, context.file) == (OURS, "" if embed else "compiled.onnx.planish")
    outputs, providers = provider.run_profiled(path, CASES)
    assert providers == [OURS]
    assert_close(outputs, EXPECTED)
    engine = planish.load(path, rebuild=False)
    assert [value.name for value in engine.inputs] == ["a", "b"]
    assert_close([engine.run(inputs) for inputs in CASES], EXPECTED)


@pytest.mark.parametrize("embed", [True, False])
def test_the_compile_api_writes_a_node_for_each_part(embed):
    model, inputs = provider.split_model(), {"x": normal(3, 3)}
    path = compile_model(model, embed)
    assert planish.inspect(path).operators == {"com.microsoft::EPContext": 2, "com.microsoft::SampleOp": 1}
    assert len(os.listdir("there")) == (1 if embed else 3)
    outputs, providers = provider.run_profiled(path, [inputs])
    assert providers == [CPU, OURS, OURS]
    assert_close(outputs, [run_onnxruntime(model, inputs)])


def test_the_compile_api_writes_to_memory():
    compiler = onnxruntime.ModelCompiler(
        provider.options(), MODEL.SerializeToString(), embed_compiled_data_into_model=True
    )
    assert_close(provider.run_profiled(compiler.compile_to_bytes(), CASES)[0], EXPECTED)


def test_a_compiled_model_has_no_initializers_to_override():
    model = from_text(
        "g (float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", {"w": normal(3, seed=1)}
    )
    path, inputs = compile_model(model, embed=True), {"x": normal(3)}
    assert_close(planish.load(path).run(inputs), run_onnxruntime(model, inputs))
    assert_close(provider.run_profiled(path, [inputs])[0], [run_onnxruntime(model, inputs)])
    with pytest.raises(Exception, match="Invalid input name"):
        provider.session(path).run(None, inputs | {"w": normal(3)})


def test_a_session_can_leave_an_epcontext_model_beside_its_own():
    onnx.save(MODEL, "m.onnx")
    options = provider.options()
    options.add_session_config_entry("ep.context_enable", "1")
    assert_close(provider.run_profiled("m.onnx", CASES, options)[0], EXPECTED)
    assert sorted(os.listdir()) == ["m.onnx", "m_ctx.onnx", "m_ctx.onnx.planish"]
    assert_close(provider.run_profiled("m_ctx.onnx", CASES)[0], EXPECTED)


def test_a_node_is_wired_by_position_and_may_sit_among_others():
    model = onnx.compose.add_prefix(
        onnx.load_from_string(planish.build(MODEL).serialize_epcontext()), "inner_"
    )
    model.graph.node.append(onnx.helper.make_node("Neg", ["inner_y"], ["negated"]))
    model.graph.node[0].input[1] = "inner_a"
    model.graph.value_info.extend(model.graph.output)
    model.graph.output[0].name = "negated"
    del model.graph.output[1]
    outputs, providers = provider.run_profiled(
        model, [{"inner_a": normal(2, 4), "inner_b": normal(2, 4, seed=1)}]
    )
    assert providers == [OURS, OURS]
    assert_close(outputs, [{"negated": np.zeros((2, 2), np.float32)}])


def test_an_output_of_an_export_may_be_an_input():
    model = from_text("g (float[2] x) => (float[2] x, float[2] y) { y = Neg(x) }")
    outputs = provider.session(planish.build(model).serialize_epcontext()).run(
        None, {"x": np.float32([1, 2])}
    )
    assert [output.tolist() for output in outputs] == [[1, 2], [-1, -2]]


def test_another_providers_node_is_not_taken():
    content = planish.wrap_engine(MODEL, planish.build(MODEL).serialize(), "TensorrtExecutionProvider")
    with pytest.raises(Exception, match=r"NOT_IMPLEMENTED.*EPContext"):
        provider.session(content)


@pytest.mark.parametrize(("targets", "use_compiled"), [(["avx2", "neon"], 0), (["portable"], 1)])
def test_an_engine_can_be_rebuilt_from_the_model_inside(targets, use_compiled):
    content = planish.build(MODEL, targets=targets).serialize_epcontext()
    outputs, _ = provider.run_profiled(content, CASES, provider.options(use_compiled=use_compiled))
    assert_close(outputs, EXPECTED)


def test_a_model_in_memory_is_told_where_its_engine_is():
    planish.build(MODEL).save_epcontext("m.onnx", embed=False)
    with pytest.raises(Exception, match=r"ep\.context_file_path"):
        provider.session(Path("m.onnx").read_bytes())
    options = provider.options()
    options.add_session_config_entry("ep.context_file_path", "m.onnx")
    assert_close(provider.run_profiled(Path("m.onnx").read_bytes(), CASES, options)[0], EXPECTED)


@pytest.mark.parametrize("location", ["../engine", "{outside}", "link", "missing"])
def test_the_engine_must_be_in_the_models_folder(location):
    engine = planish.build(MODEL)
    engine.save("engine")
    os.mkdir("inner")
    os.symlink("../engine", "inner/link")
    location = location.format(outside=os.path.abspath("engine"))
    Path("inner/m.onnx").write_bytes(
        edited(engine.serialize_epcontext(), embed_mode=0, ep_cache_context=location)
    )
    with pytest.raises(
        Exception, match="is missing" if location == "missing" else "outside the model's folder"
    ):
        provider.session("inner/m.onnx")


def test_a_damaged_or_mismatched_engine_is_refused():
    engine = planish.build(MODEL).serialize()
    with pytest.raises(Exception, match="damaged"):
        provider.session(planish.wrap_engine(MODEL, engine[:-1] + bytes([engine[-1] ^ 1]), OURS))
    narrow = from_text("g (float[2] x) => (uint8[2] y) { y = Cast<to = 2>(x) }")
    with pytest.raises(Exception, match="inputs and outputs of its engine"):
        provider.session(planish.wrap_engine(narrow, engine, OURS))
    wide = planish.build(from_text("g (float[2] x) => (double[2] y) { y = Cast<to = 11>(x) }")).serialize()
    with pytest.raises(Exception, match="float64"):
        provider.session(planish.wrap_engine(narrow, wide, OURS)).run(None, {"x": normal(2)})
