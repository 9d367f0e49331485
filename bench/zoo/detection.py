"""Object detectors."""

from functools import partial

import numpy as np

from bench.zoo.model import UNTRAINED_TOLERANCE, Model, Tensors
from bench.zoo.vision import images

PIXEL_MEAN = 0.45
PIXEL_DEVIATION = 0.225
YOLOS = ("yolov8n", "yolo11n")


def photograph(rng: np.random.Generator, height: int = 240, width: int = 320) -> Tensors:
    """One image in [0, 1], which torchvision's detectors resize and normalise themselves."""
    pixels = images(rng, 1, height, width)["images"][0]
    return {"image": np.clip(PIXEL_MEAN + PIXEL_DEVIATION * pixels, 0, 1)}


MODELS = [
    Model("detr", partial(images, height=480, width=640), [{}, {"batch": 2, "height": 200, "width": 264}]),
    Model("faster-rcnn", photograph, [{}, {"height": 300, "width": 260}], UNTRAINED_TOLERANCE),
    *(
        Model(name + form, partial(images, height=640, width=640), [{}], UNTRAINED_TOLERANCE)
        for name in YOLOS
        for form in ("", "-nms")
    ),
]
