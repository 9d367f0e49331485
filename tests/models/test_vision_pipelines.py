"""`planish.vision` beside the libraries that its models come from."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import planish
from bench.zoo import MODELS
from bench.zoo.export.detection import untrained_yolo
from bench.zoo.pictures import REPOSITORIES, jpeg_files, with_configuration
from planish.vision import Classifier, Detector


def assert_same_boxes(found, boxes, scores, classes, pixels, score_error, confidence):
    """Near ties may come in either order, and a score near the threshold may fall on either side."""
    ours, theirs = (
        (found.boxes, found.scores, found.classes),
        tuple(map(np.asarray, (boxes, scores, classes))),
    )
    for one, other in ((ours, theirs), (theirs, ours)):
        for box, score, label in zip(*one, strict=True):
            is_match = (np.abs(other[0] - box).max(axis=1) <= pixels) & (other[2] == label)
            assert (
                is_match & (np.abs(other[1] - score) <= score_error)
            ).any() or score < confidence + score_error


@pytest.fixture(scope="module")
def detr():
    name = REPOSITORIES["detr"]
    model = transformers.DetrForObjectDetection.from_pretrained(name)
    return (
        Detector(with_configuration("detr"), 0.9),
        transformers.AutoImageProcessor.from_pretrained(name),
        model,
    )


@pytest.mark.parametrize("path", jpeg_files(), ids=lambda path: path.stem)
def test_detr(detr, path):
    detector, processor, model = detr
    image = Image.open(path)
    with torch.no_grad():
        outputs = model(**processor(image, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, 0.9, [image.size[::-1]])
    found = detector(path)
    assert found.labels
    assert set(found.labels) == {model.config.id2label[int(label)] for label in expected["labels"]}
    boxes = np.clip(expected["boxes"].numpy(), 0, image.size * 2)
    assert_same_boxes(found, boxes, expected["scores"], expected["labels"], 2, 0.02, 0.9)


def test_vit():
    ours = Classifier(with_configuration("vit"), top=20)
    theirs = transformers.pipeline("image-classification", REPOSITORIES["vit"])
    for path in jpeg_files():
        found, expected = ours(path), theirs(str(path))
        # By label, since near ties may come in either order.
        scores = dict(zip(found.labels, found.scores, strict=True))
        assert [scores[each["label"]] for each in expected] == pytest.approx(
            [each["score"] for each in expected], abs=0.01
        )


def test_timm():
    import timm

    model = timm.create_model(f"hf-hub:{REPOSITORIES['resnet50']}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    ours = Classifier(with_configuration("resnet50"), top=1)
    for path in jpeg_files():
        with torch.no_grad():
            expected = model(transform(Image.open(path))[None])[0].softmax(0)
        found = ours(path)
        assert found.classes[0] == expected.argmax()
        assert found.scores[0] == pytest.approx(float(expected.max()), abs=0.05)


@pytest.mark.parametrize("path", jpeg_files(), ids=lambda path: path.stem)
def test_the_letterbox_is_that_of_ultralytics(path):
    from ultralytics.data.augment import LetterBox

    prepare = planish.build(Detector(MODELS["yolov8n"].path()).network.select_outputs(["images"]))
    pixels = planish.vision.read_image(path)
    ours = prepare.run({"image": pixels})["images"][0].transpose(1, 2, 0) * 255
    # OpenCV's weights have 11 bits.
    np.testing.assert_allclose(ours, LetterBox(640)(image=pixels), atol=1.01)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("yolov8n", {}),
        ("yolov8n", {"nms": True, "iou": 0.5}),
        ("yolo11n", {"dynamic": True}),
        ("yolo26n", {"nms": False}),
        ("yolo11n-pose", {}),
        ("yolo11n-seg", {}),
    ],
)
def test_yolo(name, options, tmp_path, monkeypatch):
    """An untrained network makes much of one level of grey, so this picture needs no resizing."""
    from ultralytics import YOLO

    monkeypatch.chdir(tmp_path)
    Image.open(jpeg_files()[-1]).resize((640, 427)).save("picture.png")
    torch.manual_seed(0)
    path = Path(untrained_yolo(name, tmp_path / "model.pt").export(format="onnx", simplify=False, **options))
    everything = Detector(path, 0)("picture.png").scores
    # Between two scores, so that the threshold both keeps and drops some boxes.
    kept = min(20, len(everything) - 1)
    confidence = float(np.mean(everything[kept - 1 : kept + 1]))
    (expected,) = YOLO(path)("picture.png", conf=confidence, iou=0.5, retina_masks=True, verbose=False)
    found = Detector(path, confidence)("picture.png")
    assert len(found) == len(expected.boxes) > 0
    assert_same_boxes(
        found, expected.boxes.xyxy, expected.boxes.conf, expected.boxes.cls, 1, 1e-3, confidence
    )
    if name.endswith("seg"):
        masks = expected.masks.data.numpy().astype(bool)
        assert (found.masks ^ masks).sum() < 0.02 * masks.sum()
