"""EPContext models, read and written with no ONNX Runtime in sight."""

import logging
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from support.command import command, command_json, saved
from support.compare import assert_close
from support.epcontext import attributes, edited
from support.models import from_text, normal
from support.onnx_text import refusal

OURS = "PlanishExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
PLAN = bytes(range(256)) * 3
INPUTS = {"x": normal(5, 4), "ids": np.int64([2, 0])}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source_model():
    model = from_text(
        """g (float[batch,4] x, int64[count] ids) => (float[batch,3] y, float[count,3] picked) {
            y = MatMul(x, w)
            picked = Gather(y, ids)
        }""",
        {"w": normal(4, 3)},
    )
    onnx.helper.set_model_props(model, {"labels": "a,b,c"})
    return model


@pytest.fixture(scope="module")
def engine():
    return planish.build(source_model())


def assert_wraps(model, original):
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == 8
    assert {opset.domain: opset.version for opset in model.opset_import} == {"": 17, "com.microsoft": 1}
    assert list(model.graph.input) == list(original.graph.input)
    assert list(model.graph.output) == list(original.graph.output)
    assert list(model.metadata_props) == list(original.metadata_props)


@pytest.mark.parametrize("embed", [True, False])
def test_an_engine_becomes_one_node_with_the_models_interface(engine, embed):
    engine.save_epcontext("out.onnx", embed)
    model = onnx.load("out.onnx")
    assert_wraps(model, source_model())
    assert attributes(model) == {
        "source": OURS.encode(),
        "main_context": 1,
        "embed_mode": embed,
        "ep_cache_context": engine.serialize() if embed else b"out.onnx.planish",
        "ep_sdk_version": planish.__version__.encode(),
    }
    assert sorted(os.listdir()) == ["out.onnx", "out.onnx.planish"][: 1 if embed else 2]
    assert not embed or Path("out.onnx").read_bytes() == engine.serialize_epcontext()


@pytest.mark.parametrize("embed", [True, False])
@pytest.mark.parametrize("mmap", [False, True])
def test_ours_load_as_engines_wherever_they_are_moved(engine, embed, mmap):
    os.mkdir("here")
    engine.save_epcontext("here/any name.bin", embed)
    os.rename("here", "there")
    loaded = planish.load("there/any name.bin", mmap=mmap, rebuild=False)
    assert_close(loaded.run(INPUTS), engine.run(INPUTS), 0)
    assert loaded.serialize() == engine.serialize()
    assert [node.op for node in planish.parse("there/any name.bin").nodes] == ["MatMul", "Gather"]
    assert planish.build("there/any name.bin", dims={"batch": 5}).inputs[0].shape == (5, 4)


def test_one_for_another_machine_is_rebuilt(engine):
    other = "avx2" if engine.target == "neon" else "neon"
    loaded = planish.load(planish.build(source_model(), targets=[other]).serialize_epcontext())
    assert loaded.rebuilt
    assert_close(loaded.run(INPUTS), engine.run(INPUTS), 0)


def test_sizes_that_a_build_fixed_are_shown():
    content = planish.build(source_model(), dims={"batch": 5}).serialize_epcontext()
    info = planish.inspect(content)
    assert [value.shape for value in info.inputs + info.outputs] == [(5, 4), ("count",), (5, 3), ("count", 3)]


def test_an_output_may_be_an_input_or_come_twice():
    model = from_text("g (float[2] x) => (float[2] x, float[2] y, float[2] y) { y = Neg(x) }")
    content = planish.build(model).serialize_epcontext()
    assert_wraps(onnx.load_from_string(content), model)
    assert planish.load(content).run({"x": np.float32([1, 2])})["y"].tolist() == [-1, -2]


@pytest.mark.parametrize(
    "text",
    [
        "g (float[n,1,h,w] x) => (float[n,1,a,b] y) { y = MaxPool<kernel_shape = [40, 40]>(x) }",
        "g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }",
        "g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }",
        "g (seq(float[2]) x) => (float[n] y) { y = ConcatFromSequence<axis = 0>(x) }",
    ],
)
def test_an_export_finds_inputs_to_compare_on(text, caplog):
    content = planish.build(from_text(text, opset=20)).serialize_epcontext()
    onnx.checker.check_model(content)
    assert not caplog.records


def test_an_export_that_cannot_be_compared_says_so(caplog):
    model = from_text("g (float[n] x) => (float[7] y) { y = Reshape(x, s) }", {"s": np.int64([7])})
    with caplog.at_level(logging.WARNING):
        planish.build(model, shapes={"x": [(7,), (7,), (8,)]}).serialize_epcontext()
        assert not caplog.records
        planish.build(model).serialize_epcontext()
    assert "not compared" in caplog.text


@pytest.mark.parametrize("existing", ["out.onnx", "out.onnx.planish"])
def test_no_file_is_replaced_unless_forced(engine, existing):
    Path(existing).write_text("mine")
    refusal("file_exists", engine.save_epcontext, "out.onnx", embed=False)
    assert os.listdir() == [existing]
    assert Path(existing).read_text() == "mine"
    engine.save_epcontext("out.onnx", embed=False, overwrite=True)
    assert planish.load("out.onnx").serialize() == engine.serialize()


def test_inspect_shows_any_providers(engine):
    engine.save_epcontext("out.onnx", embed=False)
    os.remove("out.onnx.planish")
    info = planish.inspect("out.onnx")
    assert info.format == "epcontext"
    assert info.ep_contexts == [planish.EpContextInfo(OURS, planish.__version__, "", 0, "out.onnx.planish")]

    foreign = edited(planish.wrap_engine(source_model(), PLAN, TENSORRT), hardware_architecture="86")
    info = planish.inspect(foreign)
    assert (info.format, info.inputs[0].shape) == ("epcontext", ("batch", 4))
    assert info.ep_contexts == [planish.EpContextInfo(TENSORRT, "", "86", len(PLAN), "")]
    assert planish.inspect(source_model()).ep_contexts == []


def test_anothers_engine_is_wrapped_and_then_refused_by_name():
    content = planish.wrap_engine(source_model(), PLAN, TENSORRT)
    model = onnx.load_from_string(content)
    assert_wraps(model, source_model())
    assert attributes(model) == {
        "source": TENSORRT.encode(),
        "main_context": 1,
        "embed_mode": 1,
        "ep_cache_context": PLAN,
    }
    assert TENSORRT in str(refusal("unsupported_operator", planish.build, content, backend="cpu"))
    refusal("empty_file", planish.wrap_engine, source_model(), b"", TENSORRT)
    refusal("invalid_option", planish.wrap_engine, source_model(), PLAN, "")


@pytest.mark.parametrize("location", ["../engine", "{outside}", "link", "missing", "a\0b"])
def test_the_engine_must_be_in_the_models_folder(engine, location):
    engine.save("engine")
    os.mkdir("inner")
    os.symlink("../engine", "inner/link")
    location = location.format(outside=os.path.abspath("engine"))
    Path("inner/m.onnx").write_bytes(
        edited(engine.serialize_epcontext(), embed_mode=0, ep_cache_context=location)
    )
    refusal("external_data", planish.load, "inner/m.onnx")
    refusal("external_data", planish.parse, "inner/m.onnx")


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("damaged_engine", lambda engine: {"ep_cache_context": PLAN}),
        ("damaged_engine", lambda engine: {"ep_cache_context": engine[:-1] + bytes([engine[-1] ^ 1])}),
        ("truncated_file", lambda engine: {"ep_cache_context": engine[:-1]}),
        ("invalid_model", lambda engine: {"ep_cache_context": b""}),
        ("invalid_model", lambda engine: {"main_context": 0}),
        ("invalid_node", lambda engine: {"embed_mode": "1"}),
    ],
)
def test_a_damaged_node_is_refused(engine, code, change):
    content = edited(engine.serialize_epcontext(), **change(engine.serialize()))
    Path("m.onnx").write_bytes(content)
    refusal(code, planish.load, content)
    refusal(code, planish.load, "m.onnx")


def test_an_engine_with_another_interface_is_refused(engine):
    other = from_text("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    error = refusal("invalid_model", planish.load, planish.wrap_engine(other, engine.serialize(), OURS))
    assert '"ids"' in str(error)


def test_the_command_exports_and_runs_ours():
    saved(source_model())
    export = ("export", "model.onnx", "--to", "epcontext", "-o", "out.onnx", "--dim", "batch=2")
    command(*export, "--no-embed", "--workspace", "64M")
    assert "--force" in command(*export, status=1).stderr
    assert f"{OURS}, {planish.__version__}, in out.onnx.planish" in command("inspect", "out.onnx").stdout
    command("run", "out.onnx", "-o", "results")
    assert np.load("results/y.npy").shape == (2, 3)
    command(*export, "--force")
    assert command_json("inspect", "out.onnx")["ep_contexts"][0]["file"] == ""


def test_the_command_wraps_anothers_engine():
    saved(source_model())
    Path("model.plan").write_bytes(PLAN)
    export = ("export", "model.onnx", "--to", "epcontext", "-o", "out.onnx")
    command(*export, "--engine", "model.plan", status=2)
    command(*export, "--engine", "model.plan", "--source", TENSORRT, "--no-optimize", status=2)
    command(*export, "--engine", "missing.plan", "--source", TENSORRT, status=1)
    command("export", "model.onnx", "--to", "crvo", "-o", "out.crvo", "--no-embed", status=2)
    command(*export, "--engine", "model.plan", "--source", TENSORRT)
    assert Path("out.onnx").read_bytes() == planish.wrap_engine("model.onnx", PLAN, TENSORRT)
    assert TENSORRT in command("run", "out.onnx", status=1).stderr
