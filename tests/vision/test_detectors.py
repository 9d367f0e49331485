"""Each family's outputs become boxes in the picture's own pixels."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from planish.vision import Detector
from support import detectors, run_onnxruntime
from support.command import saved
from support.detectors import BY_CLASS, CELLS, CENTRED, CLASSES, CORNERS, KEPT, NAMES, SCORES, giving, table

# The model's input is a fifth of its width. A letterbox leaves 16 grey rows above it.
PICTURE = np.zeros((160, 320, 3), np.uint8)
LETTERBOXED = (CORNERS - [0, 16, 0, 16]) * 5
STRETCHED = CORNERS * [5, 2.5, 5, 2.5]
FAMILIES = {
    detectors.yolo: LETTERBOXED,
    detectors.yolo_objectness: LETTERBOXED,
    detectors.yolo_end_to_end: LETTERBOXED,
    detectors.efficient_nms: LETTERBOXED,
    detectors.detr: STRETCHED,
    detectors.rt_detr: STRETCHED,
}


def assert_finds(found, boxes, rows=KEPT):
    assert found.classes.tolist() == CLASSES[rows].tolist()
    np.testing.assert_allclose(found.scores, SCORES[rows], atol=1e-5)
    np.testing.assert_allclose(found.boxes, boxes[rows], atol=1e-3)


@pytest.mark.parametrize("make", FAMILIES)
def test_a_family_is_told_from_its_outputs(make):
    assert_finds(Detector(make())(PICTURE), FAMILIES[make])


@pytest.mark.parametrize("make", FAMILIES)
def test_finding_nothing(make):
    found = Detector(make(), confidence=0.95)(PICTURE)
    assert (len(found), found.boxes.shape, found.labels, found.masks) == (0, (0, 4), [], None)


@pytest.mark.parametrize("make", [make for make in FAMILIES if make is not detectors.efficient_nms])
def test_a_saved_pipeline_runs_in_onnx_runtime(make):
    Detector(make()).network.save("whole.onnx")
    onnx.checker.check_model("whole.onnx")
    outputs = run_onnxruntime(onnx.load("whole.onnx"), {"image": PICTURE})
    np.testing.assert_allclose(outputs["boxes"], FAMILIES[make][KEPT], atol=1e-3)


def test_thresholds():
    assert_finds(Detector(detectors.yolo(), iou=0.99)(PICTURE), LETTERBOXED, [0, 1, 3, 2])
    assert_finds(Detector(detectors.yolo(), 0.05)(PICTURE), LETTERBOXED, [*KEPT, 4])
    assert_finds(Detector(detectors.yolo(), max_detections=2)(PICTURE), LETTERBOXED, KEPT[:2])


def test_boxes_stay_inside_the_picture():
    boxes = Detector(detectors.yolo())(np.zeros((10, 64, 3), np.uint8)).boxes
    assert boxes[0].tolist() == [8, 0, 30, 10]


def test_labels_come_from_the_metadata_or_the_caller():
    assert Detector(detectors.yolo())(PICTURE).labels == [NAMES[0], NAMES[2], NAMES[1]]
    assert Detector(detectors.yolo(), labels=["a", "b", "c"])(PICTURE).labels == ["a", "c", "b"]
    assert Detector(detectors.yolo_objectness())(PICTURE).labels == ["0", "2", "1"]


@pytest.mark.parametrize("has_sigmoids", [False, True])
@pytest.mark.parametrize("place", ["model.onnx", "onnx/model.onnx"])
def test_a_configuration_beside_the_model(has_sigmoids, place):
    Path("onnx").mkdir()
    Path("config.json").write_text(json.dumps({"id2label": dict(enumerate(NAMES))}), encoding="utf-8-sig")
    found = Detector(saved(detectors.detr(has_sigmoids), place))(PICTURE)
    assert_finds(found, STRETCHED)
    assert found.labels[0] == "cat"


def test_a_damaged_configuration_is_named():
    Path("config.json").write_text("{")
    with pytest.raises(planish.Error, match=r"config\.json cannot be understood"):
        Detector(saved(detectors.detr()))


def test_outputs_that_could_mean_two_things():
    model = giving({"output0": table(CELLS, CENTRED, BY_CLASS)})
    with pytest.raises(planish.Error, match=r"do not tell its family; give family .*yolo, yolo-objectness"):
        Detector(model)
    assert_finds(Detector(model, family="yolo")(PICTURE), LETTERBOXED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "detr"}, "are not those of detr"),
        ({"family": "ssd"}, 'no family "ssd"'),
        ({"confidence": 25}, "confidence is a fraction"),
        ({"iou": float("nan")}, "iou is a fraction"),
        ({"max_detections": 0}, "at least 1"),
        ({"size": 32}, "fixes a side at 64"),
        ({"fit": "squash"}, "letterbox, stretch or crop"),
        ({"mean": (0.485, 0.456, 0.406), "scale": (0.229, 0.224, 0.225)}, "123.675"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(planish.Error, match=message):
        Detector(detectors.yolo(), **options)


def test_models_that_are_no_detectors():
    with pytest.raises(planish.Error, match="not those of any detector"):
        Detector(giving({"logits": SCORES[None]}))
    with pytest.raises(planish.Error, match="not a batch of grey or RGB pictures"):
        Detector(giving({"y": SCORES}, inputs={"x": (np.float32, [1, 5])}))
    with pytest.raises(planish.Error, match="rotated boxes"):
        Detector(giving({"output0": table(CELLS, CENTRED, BY_CLASS)}, {"task": "obb"}))


def test_masks():
    # The first prototype is positive in the left quarter of the input, and the second everywhere.
    prototypes = np.ones((1, 2, 16, 16), np.float32)
    prototypes[0, 0, :, 4:] = -1
    rows = table(CELLS, CENTRED, BY_CLASS, np.eye(2)[[0, 0, 1, 0, 0]]).transpose(0, 2, 1)
    model = giving({"output0": rows, "output1": prototypes})
    found = Detector(model)(PICTURE)
    expected = np.zeros((2, 160, 320), bool)
    expected[0, 20:120, 40:80] = expected[1, 25:120, 45:150] = True
    # The mask of the box on the right is empty.
    assert_finds(found, LETTERBOXED, [0, 2])
    np.testing.assert_array_equal(found.masks, expected)
    assert Detector(model, 0.95)(PICTURE).masks.shape == (0, 160, 320)


@pytest.mark.parametrize("part", ["engine", "network"])
def test_a_saved_pipeline_keeps_its_settings(part):
    getattr(Detector(detectors.yolo(), 0.65), part).save("saved")
    found = Detector("saved")(PICTURE)
    assert_finds(found, LETTERBOXED, KEPT[:2])
    assert found.labels == ["cat", "犬"]
    assert len(Detector("saved", 0.65)(PICTURE)) == 2
    with pytest.raises(planish.Error, match=r'saved with confidence "0\.65"'):
        Detector("saved", 0.3)
    with pytest.raises(planish.Error, match="a saved detector, not a classifier"):
        planish.vision.Classifier("saved")


def test_an_engine_keeps_its_options():
    open_sizes = {"images": (np.float32, ["batch", 3, "height", "width"])}
    engine = planish.build(
        detectors.yolo(inputs=open_sizes), shapes={"images": (2, 3, 64, 64)}, precision="fp16"
    )
    detector = Detector(engine.serialize())
    assert_finds(detector(PICTURE), LETTERBOXED)
    assert b'"precision":"fp16"' in detector.engine.serialize().replace(b" ", b"")


def test_many_callers():
    detector = Detector(detectors.yolo())
    widths = [64 * (1 + i % 5) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(detector, [np.zeros((width, width, 3), np.uint8) for width in widths])
    assert [each.boxes[0, 0] for each in found] == [width / 8 for width in widths]
