import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import planish
from support import assert_close, from_nodes, from_text, node, normal
from support.command import COMMAND, command, command_json, saved

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
WEIGHTS = normal(3, 2)


@pytest.fixture
def model():
    return saved(from_text("g (float[batch,3] x) => (float[batch,2] y) { y = MatMul(x, w) }", {"w": WEIGHTS}))


def output_shapes(*arguments):
    return [output["shape"] for output in command_json("run", *arguments)["outputs"]]


def test_the_demo_classifies_its_digits():
    command("build", DIGITS / "digits.onnx", "-o", "digits.planish")
    command("run", "digits.planish", "-i", f"images={DIGITS / 'images.npy'}", "-o", "out")
    assert list(np.load("out/probabilities.npy").argmax(axis=1)) == list(np.load(DIGITS / "labels.npy"))
    shown = subprocess.check_output([sys.executable, DIGITS / "show.py", "out/probabilities.npy"], text=True)
    assert "predicted 0 1 2 3 4 5 6 7 8 9" in " ".join(shown.split())


def test_help_and_version():
    assert command("--version").stdout == f"planish {planish.__version__}\n"
    for name in ["inspect", "check", "build", "run", "bench", "profile", "verify"]:
        assert name in command("--help").stdout
        assert f"planish {name} [OPTIONS] MODEL" in command(name, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "expected a command"),
        ("biuld model.onnx", "expected a command"),
        ("build model.onnx", "--output is required"),
        ("build model.onnx -o -", "name a file"),
        ("export model.onnx --to crvo -o /dev/stdout --force", "name a file"),
        ("run", "MODEL is required"),
        ("run model.onnx other.onnx", "other.onnx"),
        ("run model.onnx --fast", "--fast"),
        ("run model.onnx --workspace 512", "with its unit"),
        ("run model.onnx --workspace 99999999T", "more than can be addressed"),
        ("run model.onnx --dim batch", "NAME=VALUE"),
        ("run model.onnx --dim batch=-1", "from 0 up"),
        ("run model.onnx --dim bach=1", "batch"),
        ("run model.onnx --shape x=1,3", "such as 1x3x224x224"),
        ("run model.onnx --shape x=1x4", "does not fit"),
        ("run model.onnx --threads many", "whole number"),
        ("run model.onnx --precision fp7", "fp7"),
        ("run model.onnx --disable nothing", "fold-constants"),
        ("bench model.onnx --seconds nan", "a number"),
        ("bench model.onnx --batch 0", "from 1 up"),
        ("bench model.onnx --batch 2 --dim batch=3", "first axis"),
        ("bench model.onnx --batch 2 -i x.npy", "cannot go with"),
    ],
)
def test_wrong_usage_is_status_2(model, arguments, message):
    done = command(*arguments.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_failure_is_status_1_with_its_code_in_json():
    Path("page.onnx").write_text("<!DOCTYPE html><html></html>")
    for path, code in [
        ("absent.onnx", "file_not_found"),
        (".", "is_a_directory"),
        ("page.onnx", "html_page"),
    ]:
        assert command_json("inspect", path, status=1)["error"]["code"] == code
        assert path in command("run", path, status=1).stderr


def test_a_result_that_cannot_be_written_is_a_failure(model):
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "inspect", model], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write" in done.stderr


def test_inspect_leaves_long_metadata_to_json():
    proto = from_text("g (float[1] x) => (y) { y = Relu(x) }")
    metadata = {"author": "someone", "configuration": "{}" * 5000}
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=value)
    text = command("inspect", saved(proto)).stdout
    assert "author = someone" in text
    assert "{}" not in text
    assert command_json("inspect", saved(proto))["metadata"] == metadata


def test_inspect(model):
    info = command_json("inspect", model)
    assert (info["format"], info["operators"], info["parameter_count"]) == ("onnx", {"MatMul": 1}, 6)
    assert info["inputs"][0]["shape"] == ["batch", 3]
    text = command("inspect", model, "--dim", "batch=4", "--graph").stdout
    assert "float32[4,2]" in text
    assert "MatMul(x, w)" in text


def test_check_lists_every_problem(model):
    assert command("check", model).stdout == "no problems\n"
    bad = from_nodes([node("Unheard", "x", "a"), node("Unseen", "a", name="second")], {"x": normal(2)})
    result = command_json("check", saved(bad), status=1)
    assert [(d["node_index"], d["op"]) for d in result["diagnostics"]] == [(0, "Unheard"), (1, "Unseen")]
    assert command("build", model, "-o", "e", status=1).stderr.count("error:") == 2
    assert not Path("e").exists()


def test_build_passes_its_options_on(model):
    options = ["--dim", "batch=2", "--target", "avx2,neon", "--workspace", "1.5MiB", "--cache", "cache"]
    assert command_json("build", model, "-o", "é ngine", *options)["targets"] == ["avx2", "neon"]
    same = planish.build(model, dims={"batch": 2}, targets=["avx2", "neon"], workspace=3 << 19)
    assert Path("é ngine").read_bytes() == same.serialize()
    assert len(os.listdir("cache")) == 1
    assert command_json("inspect", "é ngine")["format"] == "engine"


@pytest.mark.parametrize(
    "arguments", ["build -o y.npy", "run -o .", "profile --runs 1 --trace y.npy", "profile --html y.npy"]
)
def test_a_file_is_replaced_only_with_force(model, arguments):
    Path("y.npy").write_text("precious")
    assert "--force" in command(*arguments.split(), model, status=1).stderr
    assert Path("y.npy").read_text() == "precious"
    if "--html" not in arguments:
        command(*arguments.split(), model, "--force")
        assert Path("y.npy").read_bytes() != b"precious"


def test_progress_is_drawn_on_a_terminal_only(model):
    assert command("build", model, "-o", "a").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "build", model, "-o", "b"], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.write(theirs, b"end")
    drawn = b""
    while not drawn.endswith(b"end"):
        drawn += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"% optimise" in drawn
    assert drawn.endswith(b"\r\033[Kend")


def test_a_long_stream_is_read_whole():
    x, weights = normal(1024, 300), normal(300, 1024)
    model = from_text("g (float[n,300] x) => (y) { y = MatMul(x, w) }", {"w": weights})
    np.save("x.npy", x)
    command("run", "-", "-i", "x.npy", "-o", "a", input=model.SerializeToString())
    command("run", "-", "-i", "x.npy", "-o", "b", input=planish.build(model).serialize())
    command("run", saved(model), "-i", "x=-", "-o", "c", input=Path("x.npy").read_bytes())
    for folder in "abc":
        assert_close(np.load(f"{folder}/y.npy"), x @ weights)


def test_models_engines_and_data_come_through_pipes(model):
    np.save("x.npy", normal(4, 3))
    command("run", "-", "-i", "x.npy", "-o", "a", input=Path(model).read_bytes())
    command("run", "/dev/stdin", "-i", "x.npy", "-o", "b", input=planish.build(model).serialize())
    command("run", model, "-i", "x=-", "-o", "c", input=Path("x.npy").read_bytes())
    for folder in "abc":
        assert_close(np.load(f"{folder}/y.npy"), normal(4, 3) @ WEIGHTS)


def test_random_inputs_are_seeded_and_announced():
    model = saved(from_text("g (float[n,50] x, int64[50] i) => (y, j) { y = Identity(x) j = Identity(i) }"))
    notes = command("run", model, "-o", "a").stderr
    assert "random data (seed 0) for x float32[1,50], i int64[50]" in notes
    assert "assuming n=1" in notes
    assert command("run", model, "-o", "b", "--quiet").stderr == ""
    command("run", model, "-o", "c", "--seed", "1")
    a, b, c = (np.load(f"{folder}/y.npy") for folder in "abc")
    assert (a == b).all()
    assert (a != c).all()
    assert -1 <= a.min() < -0.5 < 0.5 < a.max() < 1
    assert set(np.load("a/j.npy")) == {0, 1}


def test_random_inputs_take_their_sizes_from_options_engines_and_other_inputs():
    model = saved(from_text("g (float[n,k] a, float[n,2] b) => (c, d) { c = Neg(a) d = Neg(b) }"))
    np.save("a.npy", normal(5, 7))
    command("build", model, "-o", "free")
    command("build", model, "-o", "profiled", "--shape", "a=1x1,4x6,9x9")
    command("build", model, "-o", "fixed", "--dim", "n=3")
    for source in [model, "free"]:
        assert output_shapes(source, "--dim", "n=3") == [[3, 1], [3, 2]]
        assert output_shapes(source, "--shape", "a=2x8") == [[2, 8], [2, 2]]
        steps = command_json("profile", source, "-i", "a=a.npy", "--runs", 1)["steps"]
        assert sorted(step["output_shapes"] for step in steps) == [[[5, 2]], [[5, 7]]]
    assert output_shapes("profiled") == [[4, 6], [4, 2]]
    assert output_shapes("profiled", "--dim", "n=2") == [[2, 6], [2, 2]]
    assert output_shapes("fixed", "--dim", "n=3") == [[3, 1], [3, 2]]
    assert "built for n=3" in command("run", "fixed", "--dim", "n=4", status=2).stderr
    assert "have n, k" in command("run", "free", "--dim", "m=4", status=2).stderr


def test_a_forgotten_input_is_an_error_in_run_and_is_named_by_the_others():
    model = saved(from_text("g (float[4] x, float[4] mask) => (y) { y = Mul(x, mask) }"))
    np.save("x.npy", normal(4))
    np.savez("x.npz", x=normal(4))
    for given in ["x=x.npy", "x.npz"]:
        assert 'no data for input "mask"' in command("run", model, "-i", given, "-o", "out", status=1).stderr
    assert not Path("out").exists()
    assert command_json("run", model)["random_inputs"] == ["x", "mask"]
    for name, *options in [["bench", "--runs", 1], ["profile", "--runs", 1], ["verify"]]:
        assert command_json(name, model, "-i", "x=x.npy", *options)["random_inputs"] == ["mask"]
        assert command_json(name, model, "-i", "x=x.npy", "-i", "mask=x.npy", *options)["random_inputs"] == []


def test_an_input_of_unknown_rank_needs_a_shape():
    model = saved(from_nodes([node("Neg", "x")], {"x": (np.float32, None)}))
    assert "no known rank" in command("run", model, status=2).stderr
    assert output_shapes(model, "--shape", "x=2x3") == [[2, 3]]
    assert output_shapes(model, "--shape", "x=") == [[]]


def test_an_engine_is_built_again_for_other_options(model):
    command("build", model, "-o", "engine", "--dim", "batch=2")
    result = command_json("run", "engine", "--no-optimize")
    assert (result["target"], result["outputs"][0]["shape"]) == ("reference", [2, 2])


def test_limits_on_a_run(model):
    tight = command_json("run", model, "--dim", "batch=100000", "--workspace", "1K", status=1)
    assert tight["error"]["code"] == "workspace_exceeded"
    endless = """g (float[1] x) => (y) {
        y = Loop("", yes, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w)
                                     { d = Identity(c) w = Neg(v) }> }"""
    stopped = command_json("run", saved(from_text(endless, {"yes": True})), "--timeout", "0.01", status=1)
    assert stopped["error"]["code"] == "timeout"


def test_run_summarises_the_finite_elements():
    np.save("x.npy", np.array([1, np.nan, 2, 6, np.inf, 3, 3], np.float32))
    model = saved(from_text("g (float[n] x) => (y) { y = Neg(x) }"))
    output = command_json("run", model, "-i", "x.npy")["outputs"][0]
    assert [output[key] for key in ("min", "mean", "max", "not_finite", "file")] == [-6, -3, -1, 2, None]
    assert "min -6, mean -3, max -1, 2 not finite" in command("run", model, "-i", "x.npy").stdout


def test_bench(model):
    result = command_json("bench", model, "--batch", "1,64", "--runs", "20", "--threads", "3")
    assert result["threads"] == 3
    assert [(row["batch"], row["runs"]) for row in result["results"]] == [(1, 20), (64, 20)]
    for row in result["results"]:
        assert list(row["latency_seconds"].values()) == sorted(row["latency_seconds"].values())
        assert row["samples_per_second"] == pytest.approx(row["batch"] * row["runs_per_second"])
    done = command("bench", model, "--batch", "7", "--seconds", "0")
    assert "x float32[7,3]" in done.stderr
    assert done.stdout.splitlines()[2].split()[:2] == ["7", "5"]
