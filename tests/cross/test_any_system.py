import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, from_text, normal
from support.command import command, saved
from support.serving import Server, gain_model

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits"
STORED = ROOT / "tests/api/stored"
X = normal(3, 16, 9, 9)
NAME = "mod\u00e8le \u6a21\u578b"


def network():
    """It is large enough for each kind of packed weights, and for a temporary file."""
    text = """g (float[n,16,9,9] x) => (y) {
        c = Conv<pads=[1,1,1,1]>(x, first)  r = Relu(c)  d = Conv(r, second)
        f = Flatten(d)  y = MatMul(f, last) }"""
    weights = {
        "first": normal(32, 16, 3, 3) / 12,
        "second": normal(128, 32, 1, 1) / 6,
        "last": normal(10368, 5) / 100,
    }
    return from_text(text, weights)


def answers(system, model, *options, x=X, **keywords):
    np.save("x.npy", x)
    system.command("run", model, "-i", "x=x.npy", "-o", NAME + " out", "--force", *options, **keywords)
    return {path.stem: np.load(path) for path in Path(NAME + " out").iterdir()}


def expected(source, x=X):
    return dict(planish.build(source, optimize=False).run({"x": x}))


@pytest.mark.parametrize("is_for_it", [True, False], ids=["compiled", "rebuilt"])
def test_an_engine_from_here_runs_there(system, is_for_it):
    targets = [system.target if is_for_it else system.other_target]
    planish.build(saved(network()), targets=targets).save(NAME + ".planish")
    np.save("x.npy", X)
    line = [*system.line("planish"), "run", NAME + ".planish", "-i", "x.npy", "-o", "out"]
    done = subprocess.run(
        ["env", f"PLANISH_ISA={system.target}", *line], capture_output=True, text=True, check=True
    )
    assert (done.stderr == "") == is_for_it, done.stderr
    assert_close({"y": np.load("out/y.npy")}, expected("model.onnx"))


def test_an_engine_from_there_runs_here(system):
    here = planish.build(saved(network())).target
    system.command("build", "model.onnx", "--target", here, "-o", NAME + ".planish")
    engine = planish.load(NAME + ".planish", rebuild=False)
    assert_close(engine.run({"x": X}), expected("model.onnx"))


@pytest.mark.parametrize("name", ["plain.planish", "external-data.planish", "nnef.planish", "beside.onnx"])
def test_what_a_release_stored_opens(system, name):
    x = normal(2, 2, 5, 5)
    assert_close(answers(system, STORED / name, x=x), expected(STORED / name, x))


def test_external_data_and_a_cache_lie_in_folders_of_any_name(system):
    folder = Path(NAME, "d" * 200, "e" * 100)
    folder.mkdir(parents=True)
    model = folder / f"{NAME}.onnx"
    onnx.save(network(), model, save_as_external_data=True, location=NAME + ".data")
    assert_close(answers(system, model, "--cache", folder / NAME), expected(model))
    assert len(list((folder / NAME).iterdir())) == 1

    (folder / f"{NAME}.data").unlink()
    error = system.command("build", model, "-o", "engine", status=1)["error"]
    assert error["code"] == "external_data" and f"{NAME}.data" in error["message"]


def test_a_file_is_replaced_only_by_force_and_even_while_it_is_open(system):
    engine = NAME + ".planish"
    system.command("build", saved(network()), "-o", engine)
    assert system.command("build", engine, "-o", engine, status=1)["error"]["code"] == "file_exists"
    system.command("build", engine, "-o", engine, "--dim", "n=3", "--force")
    assert planish.load(engine).inputs[0].shape == X.shape
    assert {path.name for path in Path().iterdir()} == {"model.onnx", engine}


def test_a_model_comes_through_a_pipe(system):
    assert_close(answers(system, "-", input=network().SerializeToString()), expected(saved(network())))


@pytest.mark.parametrize("name", [NAME + ".nnef", NAME + ".nnef.tgz"])
def test_nnef_is_written_and_replaced_and_read(system, name):
    saved(network())
    for _ in range(2):
        system.command("export", "model.onnx", "--to", "nnef", "--dim", "n=3", "-o", name, "--force")
    assert_close(answers(system, name), expected("model.onnx"))


def test_names_in_archives_keep_their_letters(system):
    saved(from_text(f'g (float[2] "{NAME}") => (y) {{ y = Neg("{NAME}") }}'))
    np.savez_compressed("inputs.npz", **{NAME: np.float32([1, 2])})
    system.command("run", "model.onnx", "-i", "inputs.npz", "-o", "out")
    assert np.load("out/y.npy").tolist() == [-1, -2]

    command("export", saved(network()), "--to", "nnef", "--dim", "n=3", "-o", "folder.nnef")
    for kind in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT):
        with tarfile.open("packed.tar", "w", format=kind) as archive:
            archive.add("folder.nnef", NAME)
        assert_close(answers(system, "packed.tar"), expected("model.onnx"))


def test_it_loads_a_plugin(system):
    plugin = shutil.copy(
        system.build / f"examples/libexample_plugin{system.library_suffix}", NAME + system.library_suffix
    )
    text = "g (float[n] x) => (y) { y = com.example.SoftClip<limit=0.5>(x) }"
    model = saved(from_text(text, None, {"com.example": 1}))
    assert_close(
        answers(system, model, "--plugin", plugin, x=np.float32([0, 99])), {"y": np.float32([0, 0.5])}
    )


def test_programs_in_c_and_cpp_run_on_the_shared_library(system):
    assert (
        system.run("examples/classify", DIGITS / "digits.onnx", "engine").strip() == "The picture shows a 7."
    )
    scores = planish.load(DIGITS / "digits.onnx").run({"images": np.load(DIGITS / "images.npy")})
    digits = "".join(map(str, next(iter(scores.values())).argmax(axis=1)))
    assert system.run("tests/consumer", DIGITS / "digits.onnx", DIGITS / "images.npy").split() == [
        digits,
        "file_not_found",
    ]


def test_it_serves(system, tmp_path):
    line = [*system.line("planish"), "serve", saved(gain_model(3)), "--port", "0"]
    with open("log", "w") as log, subprocess.Popen(line, stderr=log) as process:
        try:
            request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}
            answer = Server(process, tmp_path / "log").json("/v2/models/model/infer", request)
        finally:
            process.kill()
    assert answer["outputs"][0]["data"] == [3, 6]
