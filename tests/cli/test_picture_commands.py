"""`detect` and `classify`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import detectors
from support.command import command, command_json, saved


@pytest.fixture(autouse=True)
def scene(in_empty_folder):
    saved(detectors.yolo())
    Path("more").mkdir()
    for name in ("a.png", "more/a.bmp", "b.jpg"):
        Image.new("RGB", (320, 160)).save(name)


def test_boxes_are_listed_and_drawn():
    first, *others = command_json("detect", "model.onnx", "a.png", "more/a.bmp", "b.jpg", "-o", "out")[
        "images"
    ]
    assert [each["label"] for each in first["detections"]] == ["cat", "犬", "dog's <b>"]
    assert first["detections"][1]["box"] == [200, 40, 300, 140]
    assert [each["drawn"] for each in (first, *others)] == ["out/a.png", "out/a_2.png", "out/b.jpg"]
    drawn = np.asarray(Image.open("out/a.png"))
    assert drawn[90, 200].any()
    assert not drawn[90, 250].any()
    assert (drawn[28:40, 200:260] == 255).all(axis=2).any()
    assert Image.open("out/b.jpg").format == "JPEG"


def test_a_bad_picture_stops_no_other():
    Path("cut.jpg").write_bytes(Path("b.jpg").read_bytes()[:400])
    done = command("detect", "model.onnx", "cut.jpg", "gone.png", "a.png", "-o", "out", status=1)
    assert "cut.jpg is not a whole" in done.stderr
    assert "gone.png" in done.stderr
    assert "a.png: 3 detections" in done.stdout
    assert [path.name for path in Path("out").iterdir()] == ["a.png"]


def test_no_picture_is_replaced():
    before = Path("a.png").read_bytes()
    assert "would replace" in command("detect", "model.onnx", "a.png", "-o", "more/..", "-f", status=2).stderr
    assert Path("a.png").read_bytes() == before
    command("detect", "model.onnx", "a.png", "-o", "out")
    assert "--force" in command("detect", "model.onnx", "a.png", "-o", "out", status=1).stderr


@pytest.mark.parametrize(
    "content", ["a\nb\x1b[2J\né", "\ufeffa\r\nb\x1b[2J \r\né\r\n\r\n", "a\rb\x1b[2J\ré\r"]
)
def test_a_file_of_labels(content):
    Path("labels.txt").write_bytes(content.encode())
    arguments = ("detect", "model.onnx", "a.png", "--labels", "labels.txt")
    assert [each["label"] for each in command_json(*arguments)["images"][0]["detections"]] == [
        "a",
        "é",
        "b\x1b[2J",
    ]
    assert "\x1b" not in command(*arguments).stdout


def test_classes_are_listed():
    saved(detectors.giving({"logits": np.log(np.float32([[0.1, 0.7, 0.2]]))}, {"names": "['a', 'b', 'c']"}))
    (image,) = command_json("classify", "model.onnx", "b.jpg", "--top", 2)["images"]
    assert image["classes"] == [
        {"label": "b", "class": 1, "score": pytest.approx(0.7)},
        {"label": "c", "class": 2, "score": pytest.approx(0.2)},
    ]
    assert "at least one picture" in command("classify", "model.onnx", status=2).stderr
