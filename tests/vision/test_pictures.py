"""Reading and preparing pictures, with Pillow as the judge; and classifiers."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import planish
from planish.vision import Classifier, read_image
from support import from_text
from support.command import saved

PIXELS = np.random.default_rng(0).integers(256, size=(12, 17, 3), dtype=np.uint8)
PHOTO = Image.fromarray(PIXELS).resize((131, 90), Image.BICUBIC)
EXIF_ORIENTATION = 0x0112
PLAIN = {"mean": 0, "scale": 1}


def averaging(shape="1,3,32,32", last="Identity", axes=(2, 3), dtype="float"):
    return from_text(
        f"""g ({dtype}[{shape}] x) => (y) {{
            floats = Cast<to = 1>(x)  means = ReduceMean<keepdims = 0>(floats, axes)  y = {last}(means)
        }}""",
        {"axes": list(axes)},
    )


def model_input(model, **options):
    network = Classifier(saved(model), **options).network.select_outputs(["x"])
    return planish.build(network).run({"image": np.asarray(PHOTO)})["x"]


def cut(size, side, resample=Image.BILINEAR):
    left, top = ((length - side) // 2 for length in size)
    return np.float32(PHOTO.resize(size, resample).crop((left, top, left + side, top + side)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    Image.fromarray(PIXELS).save("turned.png", exif=exif)
    np.testing.assert_array_equal(read_image("turned.png"), ImageOps.exif_transpose(Image.open("turned.png")))


def test_other_kinds_of_pixel():
    Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])).save("alpha.png")
    on_white = Image.alpha_composite(Image.new("RGBA", (17, 12), "white"), Image.open("alpha.png"))
    np.testing.assert_allclose(read_image("alpha.png"), np.float32(on_white)[..., :3], atol=1)
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(read_image("deep.png"), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"size": 32}, np.float32(PHOTO.resize((32, 32), Image.BILINEAR))),
        (
            {"size": {"height": 20, "width": 30}, "resample": 3},
            np.float32(PHOTO.resize((30, 20), Image.BICUBIC)),
        ),
        ({"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": 32}, cut((58, 40), 32)),
        ({"size": 28, "crop_pct": 0.875, "resample": 3}, cut((46, 32), 28, Image.BICUBIC)),
        ({"size": 80, "max_size": 100}, np.float32(PHOTO.resize((100, 69), Image.BILINEAR))),
        (
            {"size": {"shortest_edge": 180, "longest_edge": 500}},
            np.float32(PHOTO.resize((262, 180), Image.BILINEAR)),
        ),
    ],
)
def test_a_preprocessor_configuration(config, expected):
    mean, deviation = [0.1, 0.5, 0.3], [0.5, 0.25, 1]
    Path("preprocessor_config.json").write_text(
        json.dumps(config | {"image_mean": mean, "image_std": deviation})
    )
    levels = (model_input(averaging("n,3,h,w"))[0].transpose(1, 2, 0) * deviation + mean) * 255
    # Pillow's weights are in fixed point.
    np.testing.assert_allclose(levels, expected, atol=1.01)


def test_without_a_configuration_it_is_prepared_as_for_imagenet():
    levels = model_input(averaging("1,3,56,56"))[0].transpose(1, 2, 0) * [58.395, 57.12, 57.375]
    np.testing.assert_allclose(levels + np.array([123.675, 116.28, 103.53]), cut((93, 64), 56), atol=1.01)


def test_the_configuration_of_timm():
    settings = {
        "input_size": [3, 40, 40],
        "crop_pct": 0.93,
        "interpolation": "bicubic",
        "mean": [0] * 3,
        "std": [1] * 3,
    }
    Path("config.json").write_text(json.dumps({"pretrained_cfg": settings}))
    # Its crop starts 1.5 pixels down, which torchvision rounds to 2.
    expected = np.float32(PHOTO.resize((62, 43), Image.BICUBIC))[2:42, 11:51]
    np.testing.assert_allclose(
        model_input(averaging("n,3,h,w"))[0].transpose(1, 2, 0) * 255, expected, atol=1.01
    )


def test_the_layouts_of_an_input():
    expected = np.float32(PHOTO.resize((32, 32), Image.BILINEAR))
    last = model_input(averaging("2,32,32,3", axes=(1, 2), dtype="uint8"), fit="stretch", bgr=True)
    np.testing.assert_allclose(last, [expected[..., ::-1]] * 2, atol=1)
    grey = model_input(averaging("1,1,32,32"), fit="stretch", **PLAIN)
    np.testing.assert_allclose(grey[0, 0], expected @ [0.299, 0.587, 0.114], atol=1.5)


def test_a_letterbox():
    boxed = model_input(averaging("1,3,131,131"), fit="letterbox", **PLAIN)[0].transpose(1, 2, 0)
    np.testing.assert_array_equal(boxed, np.pad(PHOTO, [(20, 21), (0, 0), (0, 0)], constant_values=114))


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
def test_scores_are_probabilities(last):
    found = Classifier(averaging(last=last), labels=["red", "green", "blue"], **PLAIN)(
        np.full((5, 7, 3), [1, 3, 2], np.uint8)
    )
    assert (found.classes.tolist(), found.labels) == ([1, 2, 0], ["green", "blue", "red"])
    np.testing.assert_allclose(found.scores, np.exp([3, 2, 1]) / np.exp([3, 2, 1]).sum(), rtol=1e-5)


def test_every_form_of_a_picture():
    PHOTO.save("photo.png")
    padded = np.pad(PHOTO, 1)
    forms = ["photo.png", Path("photo.png"), Path("photo.png").read_bytes(), PHOTO, padded[1:-1, 1:-1, 1:-1]]
    found = Classifier(averaging(), top=1)(forms)
    assert len({(each.classes.item(), each.scores.item()) for each in found}) == 1


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        ("missing.jpg", "missing.jpg"),
        (b"\xff\xd8 cut short", "not a whole JPEG"),
        (PIXELS / 255, "uint8, not ndarray of float64"),
        (PIXELS.transpose(2, 0, 1), r"this is uint8\[3,12,17\]"),
        (PIXELS[:0], "not empty"),
    ],
)
def test_a_bad_picture(picture, message):
    with pytest.raises(planish.Error, match=message):
        Classifier(averaging())(picture)
