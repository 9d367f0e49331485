"""TensorRT is not here, so its provider is a mock, and its profiles are the CPU provider's, edited."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from support.command import command, saved
from support.compare import assert_close
from support.models import from_nodes, from_text, node, normal

TENSORRT = "TensorrtExecutionProvider"
ONE_NODE = from_text("g (float[n,3] a, float[m,3] b) => (float[k,3] y) { y = Concat<axis=0>(a, b) }")
TWO_NODES = from_text("g (float[1,3] a, float[1,3] b) => (float[1,3] y) { s = Sub(a, b)\n y = Sin(s) }")
INPUTS = {"a": normal(1, 3), "b": normal(1, 3, seed=1)}
PROFILE = {"a": [(1, 3), (4, 3), (32, 3)], "b": [(1, 3), (2, 3), (8, 3)]}
WORKSPACE = {"trt_max_workspace_size": "4294967296"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The folder for temporary files."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("scratch")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def context_node(content):
    (only,) = onnx.load_from_string(content).graph.node
    return {each.name: onnx.helper.get_attribute_value(each) for each in only.attribute}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, WORKSPACE),
        ({"workspace": 512 << 20}, {"trt_max_workspace_size": "536870912"}),
        ({"precision": "fp16"}, WORKSPACE | {"trt_fp16_enable": "1"}),
        ({"precision": "bf16", "backend": "onnxruntime:Tensorrt"}, WORKSPACE | {"trt_bf16_enable": "1"}),
        ({"shapes": {"a": (1, 3)}}, WORKSPACE),
        (
            {"shapes": PROFILE},
            WORKSPACE
            | {
                "trt_profile_min_shapes": "a:1x3,b:1x3",
                "trt_profile_opt_shapes": "a:4x3,b:2x3",
                "trt_profile_max_shapes": "a:32x3,b:8x3",
            },
        ),
        (
            {"shapes": {"b": PROFILE["b"]}, "dims": {"n": 1}},
            WORKSPACE
            | {
                "trt_profile_min_shapes": "b:1x3",
                "trt_profile_opt_shapes": "b:2x3",
                "trt_profile_max_shapes": "b:8x3",
            },
        ),
    ],
)
def test_options_reach_the_provider_under_its_names(mock_tensorrt, options, expected):
    engine = planish.build(ONE_NODE, **{"backend": "tensorrt"} | options)
    assert mock_tensorrt() == expected
    assert engine.target == TENSORRT
    assert engine.run(INPUTS)["y"].shape == (2, 3)


def test_profiles_that_the_provider_cannot_take_are_refused(mock_tensorrt):
    with pytest.raises(planish.Error, match='every dynamic input or for none, and "b"'):
        planish.build(ONE_NODE, backend="tensorrt", shapes={"a": PROFILE["a"]})
    model = from_nodes([node("Neg", "x:0")], {"x:0": (np.float32, ["n", 3])})
    with pytest.raises(planish.Error, match='profile for "x:0"'):
        planish.build(model, backend="tensorrt", shapes={"x:0": PROFILE["a"]})


def test_an_export_wraps_the_plan_and_leaves_nothing_behind(mock_tensorrt, scratch):
    engine = planish.build(ONE_NODE, backend="tensorrt", shapes=PROFILE, precision="fp16")
    content = engine.serialize_epcontext()
    onnx.checker.check_model(content)
    assert content == planish.wrap_engine(ONE_NODE, b"plan", TENSORRT)
    given = mock_tensorrt()
    assert (given["trt_engine_cache_enable"], given["trt_fp16_enable"]) == ("1", "1")
    assert Path(given["trt_engine_cache_path"]).parent == scratch

    sizes = ["--dim", "n=1", "--dim", "m=1"]
    command(
        "export",
        saved(ONE_NODE),
        "--to",
        "epcontext",
        "--backend",
        "tensorrt",
        *sizes,
        "--no-embed",
        "-o",
        "out",
    )
    assert context_node(Path("out").read_bytes())["ep_cache_context"] == b"out.engine"
    assert Path("out.engine").read_bytes() == b"plan"
    assert not os.listdir(scratch)


@pytest.mark.parametrize(
    ("model", "shapes", "fault", "words"),
    [
        (TWO_NODES, {}, "", "2 partitions"),
        (ONE_NODE, {}, "", "give it shapes"),
        (ONE_NODE, PROFILE, "run", "lost"),
    ],
)
def test_an_export_that_fails_leaves_nothing_behind(
    mock_tensorrt, monkeypatch, scratch, model, shapes, fault, words
):
    engine = planish.build(model, backend="tensorrt", shapes=shapes)
    monkeypatch.setenv("MOCK_FAULT", fault)
    with pytest.raises(planish.Error, match=words):
        engine.save_epcontext("out.onnx")
    assert not os.listdir(scratch)
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize("embed", [True, False])
def test_the_providers_own_file_is_handed_to_it(mock_tensorrt, monkeypatch, embed):
    os.mkdir("folder")
    planish.build(ONE_NODE, backend="tensorrt", shapes=PROFILE).save_epcontext("folder/m.onnx", embed)
    with pytest.raises(planish.Error, match=TENSORRT):
        planish.load("folder/m.onnx")
    # The real library, with no provider to claim the node.
    with pytest.raises(planish.Error, match=r"ONNX Runtime .* says.*EPContext"):
        planish.build("folder/m.onnx", backend="onnxruntime:cpu")

    monkeypatch.setenv("MOCK_MODEL", saved(ONE_NODE))
    content = planish.build("folder/m.onnx", backend="tensorrt").serialize()
    if not embed:
        os.remove("folder/m.onnx.engine")
        with pytest.raises(planish.Error, match=r"m\.onnx\.engine is missing"):
            planish.build("folder/m.onnx", backend="tensorrt")
    assert_close(planish.load(content).run(INPUTS), planish.build(ONE_NODE).run(INPUTS))
    given = context_node(Path("model.onnx.given").read_bytes())
    assert (given["source"], given["embed_mode"], given["ep_cache_context"]) == (
        TENSORRT.encode(),
        1,
        b"plan",
    )


def real_profile(model, runs=2):
    """The events that ONNX Runtime records on its CPU provider."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    for _ in range(runs):
        session.run(None, INPUTS)
    return Path(session.end_profiling()).read_text()


def as_tensorrt(profile, count=-1):
    return profile.replace("CPUExecutionProvider", TENSORRT, count)


def wrap(profile, files=("a.engine", "a.profile", "a.timing")):
    os.mkdir("cache")
    for name in files:
        Path("cache", name).write_text(name)
    Path("profile.json").write_text(profile)
    return planish.wrap_profiled(ONE_NODE, "cache", Path("profile.json"))


def test_one_partition_with_one_engine_is_wrapped():
    events = json.loads(as_tensorrt(real_profile(ONE_NODE)))
    events += [
        {"cat": "Node", "name": "fence_before", "args": {"op_name": "Concat"}},
        {"cat": "Node", "name": "odd", "args": {"provider": 7}},
        {"cat": "Kernel", "name": "copy", "args": {"provider": "CUDAExecutionProvider"}},
        {"cat": "Node", "args": []},
        None,
    ]
    assert wrap(json.dumps(events)) == planish.wrap_engine(ONE_NODE, b"a.engine", TENSORRT)


@pytest.mark.parametrize(
    ("profile", "code", "words"),
    [
        (lambda: real_profile(ONE_NODE), "invalid_model", "on CPUExecutionProvider"),
        (lambda: as_tensorrt(real_profile(TWO_NODES), 1), "invalid_model", "Sin.* on CPUExecutionProvider"),
        (lambda: as_tensorrt(real_profile(TWO_NODES)), "invalid_model", "2 partitions"),
        (lambda: real_profile(ONE_NODE, runs=0), "invalid_model", "no node"),
        (lambda: as_tensorrt(real_profile(ONE_NODE))[:-9], "invalid_input", "not a whole profile"),
        (lambda: as_tensorrt(real_profile(ONE_NODE)).replace('"name"', '"nom"'), "invalid_input", "no name"),
        (lambda: "{}", "invalid_input", "JSON array"),
        (lambda: "[" * 100_000 + "]" * 100_000, "invalid_model", "no node"),
    ],
)
def test_any_other_profile_is_refused(profile, code, words):
    with pytest.raises(planish.Error, match=words) as caught:
        wrap(profile())
    assert caught.value.code == code


@pytest.mark.parametrize("files", [["a.profile"], ["a.engine", "b.engine"]])
def test_the_folder_must_hold_one_engine(files):
    with pytest.raises(planish.Error, match="exactly one"):
        wrap(as_tensorrt(real_profile(ONE_NODE)), files)
    with pytest.raises(FileNotFoundError, match="absent"):
        planish.wrap_profiled(ONE_NODE, "absent", "profile.json")


def test_other_providers_are_added_by_the_names_that_every_release_takes(mock_tensorrt):
    engine = planish.build(ONE_NODE, backend="onnxruntime:XnnpackExecutionProvider")
    assert engine.run(INPUTS)["y"].shape == (2, 3)
    with pytest.raises(planish.Error, match="cannot add DnnlExecutionProvider by its name") as refusal:
        planish.build(ONE_NODE, backend="onnxruntime:dnnl")
    assert refusal.value.code == "backend_unavailable"
    assert "Install" not in str(refusal.value)
