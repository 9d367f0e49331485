"""`planish quantize`, and `verify` on what is less exact than fp32."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import planish
from support import from_text, normal
from support.command import command, command_json, saved

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
CONV = from_text("g (float[n,3,8,8] x) => (float[n,4,6,6] y) { y = Conv(x, w) }", {"w": normal(4, 3, 3, 3)})


@pytest.fixture
def folder():
    Path("samples/cats").mkdir(parents=True)
    Image.fromarray(PIXELS).save("samples/cats/A.JPG")
    np.save("samples/b.npy", normal(2, 3, 8, 8, dtype=np.float64))
    np.savez("samples/c.npz", x=normal(1, 3, 8, 8), label=3)
    Path("samples/labels.txt").write_text("cat\n")
    Path("samples/._A.JPG").write_text("left by a Mac")
    return "samples"


def test_a_folder_gives_the_same_model_from_the_command_and_from_python(folder):
    arguments = ["quantize", saved(CONV), "--samples", folder, "-o", "int8.onnx"]
    report = command_json(*arguments)
    result = planish.quantize(CONV, Path(folder))
    assert Path("int8.onnx").read_bytes() == result.network.serialize()
    assert report["samples"] == 3
    worst = {"sample": result.worst["y"].sample, "error": pytest.approx(result.worst["y"].error)}
    assert report["outputs"] == [{"name": "y", "error": pytest.approx(result.outputs["y"]), "worst": worst}]
    assert [(layer["name"], layer["op"]) for layer in report["layers"]] == [("y", "Conv")]

    assert "--force" in command(*arguments, status=1).stderr
    assert f"{100 * result.outputs['y']:.2f}%" in command(*arguments, "--force").stdout


def test_image_options_are_applied_to_images_and_refused_for_arrays(folder):
    arguments = ["quantize", saved(CONV), "-o", "int8.onnx", "--mean", 128, "--scale", 10, "--samples"]
    assert "b.npy: size, mean" in command(*arguments, folder, status=2).stderr
    command(*arguments, "samples/cats")
    scaled = planish.quantize(CONV, "samples/cats", mean=128, scale=10).network.serialize()
    assert (
        Path("int8.onnx").read_bytes() == scaled != planish.quantize(CONV, "samples/cats").network.serialize()
    )
    with pytest.raises(planish.Error, match="only to image files"):
        planish.quantize(CONV, [{"x": normal(1, 3, 8, 8)}], mean=128)


def test_an_outlier_is_left_out_and_a_ruined_model_is_not_written(folder):
    np.save("samples/nodata.npy", np.where(normal(1, 3, 8, 8) > 2, -9999, 0))
    arguments = ["quantize", saved(CONV), "--samples", folder, "-o", "int8.onnx"]
    assert "ruins the model" in command(*arguments, "--keep-outliers", status=1).stderr
    assert not Path("int8.onnx").exists()
    assert command_json(*arguments, "--keep-outliers", "--allow-error", "150%")["left_out"] == []
    assert command_json(*arguments, "--force")["left_out"] == ["samples/nodata.npy"]
    assert "warning: samples/nodata.npy is left out" in command(*arguments, "--force").stderr


def test_a_sample_holds_any_number_of_tensors():
    model = from_text(
        "g (float[n,4] a, float[n,4] b) => (y) { c = Add(a, b)  y = MatMul(c, w) }", {"w": normal(4, 4)}
    )
    np.savez("both.npz", a=normal(9, 4), b=normal(9, 4, seed=1))
    np.save("one.npy", normal(9, 4))
    arguments = ["quantize", saved(model), "-o", "int8.onnx", "--samples"]
    assert "one.npy" in command(*arguments, "one.npy", status=2).stderr
    assert command_json(*arguments, "both.npz")["outputs"][0]["error"] < 0.02


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("flat.npy", lambda path: np.save(path, normal(3, 8, 8))),
        ("other.npz", lambda path: np.savez(path, p=1, q=2)),
        ("cut.jpg", lambda path: path.write_bytes(Path("samples/cats/A.JPG").read_bytes()[:700])),
        ("new.webp", lambda path: Image.fromarray(PIXELS).save(path)),
        ("empty.png", Path.touch),
    ],
)
def test_an_ill_fitting_file_is_named(folder, name, write):
    write(Path(folder, name))
    assert name in command("quantize", saved(CONV), "--samples", folder, "-o", "int8.onnx", status=1).stderr
    assert not Path("int8.onnx").exists()


def test_an_empty_or_missing_folder_is_named():
    Path("bare").mkdir()
    for name in ("bare", "absent"):
        assert name in command("quantize", saved(CONV), "--samples", name, "-o", "int8.onnx", status=1).stderr


def test_verify_states_the_tolerance_that_it_allows(folder):
    planish.quantize(CONV, folder, "int8.onnx")
    assert "tolerance 0.1 (quantised)" in command("verify", "int8.onnx").stdout
    assert command_json("verify", "int8.onnx", "--tolerance", 0.5)["tolerance"] == 0.5
    assert command_json("verify", saved(CONV))["tolerance"] is None


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 2**-8), ("bf16", 2**-5)])
def test_verify_allows_a_lowered_precision_its_rounding(precision, tolerance):
    model = from_text("g (float[8,64] x) => (y) { y = MatMul(x, w) }", {"w": normal(64, 64)})
    report = command_json("verify", saved(model), "--precision", precision)
    assert report["passed"] and report["tolerance"] == tolerance
