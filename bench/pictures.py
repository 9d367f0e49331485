"""From a JPEG file to boxes: `planish.vision` beside ONNX Runtime with OpenCV or Pillow."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import runtimes, timing
from bench.finding import Finding
from bench.latency import Settings
from bench.units import duration
from bench.zoo import MODELS
from bench.zoo.pictures import jpeg_files, with_configuration
from bench.zoo.real_inputs import IMAGENET_MEAN, IMAGENET_SCALE

MIN_SPEEDUP = 2
CONFIDENCE, IOU = 0.25, 0.5
YOLO_SIDE = 640


def yolo_boxes(session: Any, path: Path) -> Any:
    import cv2

    pixels = cv2.imread(str(path))
    zoom = YOLO_SIDE / max(pixels.shape[:2])
    height, width = (round(side * zoom) for side in pixels.shape[:2])
    top, left = (YOLO_SIDE - height) // 2, (YOLO_SIDE - width) // 2
    canvas = np.full((YOLO_SIDE, YOLO_SIDE, 3), 114, np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(pixels, (width, height))
    table = session.run(None, {"images": cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)})[0][0]
    rows = table[:, table[4:].max(axis=0) > CONFIDENCE].T
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2 - (left, top), rows[:, 2:4]]) / zoom
    kept = cv2.dnn.NMSBoxesBatched(
        boxes, rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1), CONFIDENCE, IOU
    )
    return boxes[list(kept)]


def detr_boxes(session: Any, path: Path) -> Any:
    from PIL import Image

    image = Image.open(path).convert("RGB")
    zoom = min(800 / min(image.size), 1333 / max(image.size))
    resized = image.resize((int(image.width * zoom), int(image.height * zoom)), Image.Resampling.BILINEAR)
    pixels = (np.asarray(resized) - IMAGENET_MEAN) / IMAGENET_SCALE
    logits, boxes = session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})
    odds = np.exp(logits[0] - logits[0].max(axis=1, keepdims=True))
    return boxes[0, odds[:, :-1].max(axis=1) > CONFIDENCE * odds.sum(axis=1)] * (image.size * 2)


def seconds_each(detect: Callable[[Path], object], paths: list[Path]) -> float:
    return timing.elapsed(lambda: [detect(path) for path in paths]) / len(paths)


def picture_speed(settings: Settings) -> Iterator[Finding]:
    import cv2

    from planish.vision import Detector

    pipelines = {
        "YOLOv8n": (MODELS["yolov8n"].path(), yolo_boxes, jpeg_files()),
        "YOLO11n": (MODELS["yolo11n"].path(), yolo_boxes, jpeg_files()),
        "DETR": (with_configuration("detr"), detr_boxes, jpeg_files()[:2]),
    }
    for title, (model, boxes, paths) in pipelines.items():
        for threads in settings.threads:
            cv2.setNumThreads(threads)
            session = runtimes.onnxruntime_session(model, runtimes.onnxruntime_options(threads=threads))
            samplers: dict[str, Callable[[], float]] = {
                "ours": partial(seconds_each, Detector(model, threads=threads), paths),
                "theirs": partial(seconds_each, partial(boxes, session), paths),
            }
            times = timing.alternate(samplers, settings.seconds)
            speedup = times["theirs"] / times["ours"]
            measured = f"{speedup:.2f}x; {duration(times['ours'])} against {duration(times['theirs'])}"
            what = f"From JPEG to boxes, {title}, threads: {threads}"
            yield Finding(what, measured, f"{MIN_SPEEDUP}x", speedup >= MIN_SPEEDUP)
