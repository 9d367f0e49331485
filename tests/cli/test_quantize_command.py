"""`planish quantize`, images as inputs, and `verify` on what is less exact than fp32."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import planish
from support import from_nodes, from_text, node, normal
from support.command import command, command_json, saved

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
CONV = from_text("g (float[n,3,8,8] x) => (float[n,4,6,6] y) { y = Conv(x, w) }", {"w": normal(4, 3, 3, 3)})


def through(shape, *options, dtype=np.float32, file="a.png"):
    Image.fromarray(PIXELS).save(file)
    model = saved(from_nodes([node("Identity", "x")], {"x": (dtype, shape)}))
    command("run", model, "-i", file, "-o", "out", "--force", *options)
    return np.load("out/y.npy")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["n", 3, "h", "w"], PIXELS.transpose(2, 0, 1)[None]),
        (None, PIXELS.transpose(2, 0, 1)[None]),
        ([3, 20, 30], PIXELS.transpose(2, 0, 1)),
        ([2, "h", "w", 3], np.stack([PIXELS] * 2)),
        (["h", "w", 3], PIXELS),
    ],
)
def test_an_image_takes_the_layout_of_its_input(shape, expected):
    np.testing.assert_array_equal(through(shape), expected / np.float32(255), strict=True)
    np.testing.assert_array_equal(through(shape, dtype=np.uint8), expected, strict=True)


@pytest.mark.parametrize("shape", [[1, 1, 20, 30], ["n", 20, 30], [20, 30]])
def test_one_channel_is_grey(shape):
    grey = through(shape, "--scale", 1, "--bgr")
    assert grey.ndim == len(shape)
    np.testing.assert_allclose(grey.squeeze(), Image.fromarray(PIXELS).convert("L"), atol=1)


def test_mean_and_scale_are_in_the_order_of_the_channels():
    result = through([20, 30, 3], "--mean", "1,2,3", "--scale", "2,4,8", "--bgr")
    np.testing.assert_array_equal(result, (PIXELS[..., ::-1] - [1.0, 2, 3]) / [2, 4, 8])


@pytest.mark.parametrize(
    ("shape", "options", "size", "box"),
    [
        ([7, 11, 3], [], (11, 7), None),
        (["h", "w", 3], ["--size", "45x50"], (50, 45), None),
        (["h", "w", 3], ["--size", "8", "--crop"], (8, 8), (5, 0, 25, 20)),
    ],
)
def test_resizing_is_pillows(shape, options, size, box):
    result = through(shape, "--scale", 1, *options, file="a.jpg")
    np.testing.assert_allclose(result, Image.open("a.jpg").crop(box).resize(size, Image.BILINEAR), atol=1)


@pytest.mark.parametrize(
    ("shape", "options", "status", "cause"),
    [
        ([1, 5, 8, 8], [], 1, "which an image cannot be"),
        ([10], [], 1, "which an image cannot be"),
        ([1, 3, 8, 8], ["--size", "9"], 1, "[1,3,9,9]"),
        (None, ["--size", "100000"], 1, "limit"),
        (None, ["--mean", "1,2"], 2, "2 numbers"),
        (None, ["--scale", "0"], 2, "not 0"),
    ],
)
def test_an_image_that_does_not_fit_is_refused(shape, options, status, cause):
    Image.fromarray(PIXELS).save("a.png")
    model = saved(from_nodes([node("Identity", "x")], {"x": (np.float32, shape)}))
    assert cause in command("run", model, "-i", "a.png", *options, status=status).stderr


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
    arguments = [
        "quantize",
        saved(CONV),
        "--samples",
        folder,
        "-o",
        "int8.onnx",
        "--mean",
        128,
        "--scale",
        10,
    ]
    report = command_json(*arguments)
    result = planish.quantize(CONV, Path(folder), mean=128, scale=10)
    assert Path("int8.onnx").read_bytes() == result.network.serialize()
    assert report["samples"] == 3
    assert report["outputs"] == [{"name": "y", "error": pytest.approx(result.outputs["y"])}]
    assert [(layer["name"], layer["op"]) for layer in report["layers"]] == [("y", "Conv")]

    assert "--force" in command(*arguments, status=1).stderr
    assert f"{100 * result.outputs['y']:.2f}%" in command(*arguments, "--force").stdout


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
