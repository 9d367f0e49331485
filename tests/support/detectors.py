"""Detectors that find the same objects in any picture, in the output layout of each family."""

import numpy as np
from onnx import helper

from support.models import from_nodes, node

SIDE = 64
# Those of grids with strides of 8, 16 and 32.
CELLS = 84
NAMES = ["cat", "dog's <b>", "犬"]
# In the pixels of the model's input. The second overlaps the first; the third does too, in another class.
CORNERS = np.float32([[8, 20, 30, 40], [9, 20, 31, 41], [9, 21, 30, 40], [40, 24, 60, 44], [2, 18, 6, 30]])
SCORES = np.float32([0.9, 0.8, 0.6, 0.7, 0.1])
CLASSES = np.int64([0, 0, 1, 2, 1])
# What is left after the default confidence and suppression, best first.
KEPT = [0, 3, 2]
CENTRED = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
BY_CLASS = np.eye(3, dtype=np.float32)[CLASSES] * SCORES[:, None]
IMAGES = {"images": (np.float32, [1, 3, SIDE, SIDE])}


def table(rows, *columns):
    """A batch of one, padded with rows of zeros."""
    joined = np.column_stack(columns).astype(np.float32)
    return np.pad(joined, [(0, rows - len(joined)), (0, 0)])[None]


def giving(outputs, metadata=None, inputs=IMAGES, nodes=(), names=""):
    """The outputs are these arrays, and then `names`, which `nodes` compute from them."""
    first = next(iter(inputs))
    # Each depends on the picture, so that none is folded away.
    steps = [node("ReduceMax", first, "peak", keepdims=0), node("Sub", "peak peak", "zero")]
    for name in outputs:
        steps.append(node("CastLike", f"zero {name}_data", f"{name}_zero"))
        steps.append(node("Add", f"{name}_data {name}_zero", name))
    constants = {f"{name}_data": value for name, value in outputs.items()}
    model = from_nodes([*steps, *nodes], inputs, names or list(outputs), constants)
    helper.set_model_props(model, metadata or {})
    return model


def yolo(**options):
    metadata = {"names": repr(dict(enumerate(NAMES))), "task": "detect"}
    return giving({"output0": table(CELLS, CENTRED, BY_CLASS).transpose(0, 2, 1)}, metadata, **options)


def yolo_objectness():
    return giving({"output0": table(3 * CELLS, CENTRED, np.sqrt(SCORES), np.sqrt(BY_CLASS))})


def yolo_end_to_end():
    rows = [2, 4, 0, 3]
    return giving({"output0": table(300, CORNERS[rows], SCORES[rows], CLASSES[rows])})


def efficient_nms():
    results = "num_dets det_boxes det_scores det_classes"
    attributes = {"max_output_boxes": 10, "score_threshold": 0.05, "iou_threshold": 0.5}
    last = node("EfficientNMS_TRT", "boxes scores", results, **attributes)
    return giving({"boxes": CORNERS[None], "scores": BY_CLASS[None]}, nodes=[last], names=results)


def detr(has_sigmoids=False):
    rows = [2, 4, 0, 3]
    shares = BY_CLASS[rows] + 1e-9
    logits = np.log(shares / (1 - shares) if has_sigmoids else np.column_stack([shares, 1 - SCORES[rows]]))
    inputs = IMAGES | {"pixel_mask": (np.int64, ["batch", "height", "width"])}
    return giving({"logits": logits[None], "pred_boxes": CENTRED[rows][None] / SIDE}, inputs=inputs)


def rt_detr():
    rows = [2, 4, 0, 3]
    nodes = [
        node("Concat", "orig_target_sizes orig_target_sizes", "twice", axis=1),
        node("CastLike", "twice shares", "sizes"),
        node("Mul", "shares sizes", "boxes"),
    ]
    outputs = {
        "labels": CLASSES[rows][None],
        "shares": CORNERS[rows][None] / SIDE,
        "scores": SCORES[rows][None],
    }
    inputs = IMAGES | {"orig_target_sizes": (np.int64, ["n", 2])}
    return giving(outputs, inputs=inputs, nodes=nodes, names="labels boxes scores")
