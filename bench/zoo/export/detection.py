"""A trained DETR, and untrained Faster R-CNN and YOLO."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

from bench.zoo import MODELS
from bench.zoo.detection import YOLOS
from bench.zoo.export import Writer
from bench.zoo.export.pytorch import NamedCall, calibrate, export
from bench.zoo.export.vision import ANY_SIZE
from bench.zoo.model import cached_path

# Low enough that few of the untrained scores pass the threshold, as in a real picture.
YOLO_CLASS_BIAS = -3.2

# Ultralytics is to send no usage reports, and to install nothing.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(cached_path("yolo").parent))


def write_detr(path: Path) -> None:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    outputs = ["logits", "pred_boxes"]
    example = MODELS["detr"].inputs(batch=2, height=200, width=264)
    export(NamedCall(model, ["pixel_values"], outputs), path, example, ANY_SIZE, outputs)


class OneImage(torch.nn.Module):
    def __init__(self, detector: torch.nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        (found,) = self.detector([image])
        return found["boxes"], found["labels"], found["scores"]


def write_faster_rcnn(path: Path) -> None:
    # Few classes and few detections keep the scores apart, so that rounding does not reorder them.
    detector = torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=5,
        min_size=256,
        max_size=448,
        rpn_post_nms_top_n_test=100,
        box_detections_per_img=20,
    )
    example = MODELS["faster-rcnn"].inputs(seed=1)
    network = calibrate(OneImage(detector), example["image"])
    export(network, path, example, {"image": {1: "height", 2: "width"}}, ["boxes", "labels", "scores"])


def untrained_yolo(name: str, path: Path) -> Any:
    """Its exports go beside `path`."""
    from ultralytics import YOLO

    yolo = YOLO(f"{name}.yaml")
    calibrate(yolo.model, MODELS[YOLOS[0]].inputs(seed=1)["images"])
    for scores in yolo.model.model[-1].cv3:
        torch.nn.init.constant_(scores[-1].bias, YOLO_CLASS_BIAS)
    yolo.model.pt_path = str(path.with_suffix(".pt"))
    return yolo


def write_yolo(name: str, has_nms: bool, path: Path) -> None:
    """Through Ultralytics's own exporter, whose graph is the one that users have."""
    Path(untrained_yolo(name, path).export(format="onnx", nms=has_nms, simplify=False)).replace(path)


WRITERS: dict[str, Writer] = {
    "detr": write_detr,
    "faster-rcnn": write_faster_rcnn,
    **{name: partial(write_yolo, name, False) for name in YOLOS},
    **{f"{name}-nms": partial(write_yolo, name, True) for name in YOLOS},
}
