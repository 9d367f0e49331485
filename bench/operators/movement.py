"""Operators that move, pick or interpolate elements, and control flow."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper, parser

from bench.operators.row import MATRIX, Operand, Row, const, data, for_types, indices, op

ROUNDS = "Planish rounds bytes, and ONNX Runtime truncates them"
PHOTO = (1, 3, 720, 1280)


def copies(dtype: Any) -> list[Row]:
    x = data(*MATRIX, dtype=dtype)
    return [
        op("Transpose heads", data(8, 128, 16, 64, dtype=dtype), perm=[0, 2, 3, 1]),
        op("Transpose to planes", data(1, 720, 1280, 3, dtype=dtype), perm=[0, 3, 1, 2]),
        op("Transpose pairs", data(4, 2, 131072, dtype=dtype), perm=[0, 2, 1]),
        op("Concat", x, x, axis=1),
        op("Concat columns", *[data(262144, 1, dtype=dtype)] * 4, axis=1),
        op("Split", x, axis=1, num_outputs=2, outputs=2),
        op(
            "Slice every other",
            data(1, 3, 640, 640, dtype=dtype),
            const([0, 0]),
            const([640, 640]),
            const([2, 3]),
            const([2, 2]),
        ),
        op("Expand", data(1024, 1, dtype=dtype), const([1, 1024])),
        op("Tile", data(256, 256, dtype=dtype), const([4, 4])),
        op("Pad", x, const([1] * 4)),
        op("Gather rows", data(8192, 256, dtype=dtype), indices(8192, 4096)),
        op("Gather columns", x, indices(1024, 512, grows=None), axis=1),
        op("GatherElements", x, indices(1024, *MATRIX), axis=1),
        op("ScatterElements", x, permutations(*MATRIX), x, axis=1),
    ]


def permutations(rows: int, length: int) -> Operand:
    return Operand(lambda rng, growth: rng.permuted(np.tile(np.arange(length), (rows * growth, 1)), axis=1))


def distinct(count: int, *shape: int) -> Operand:
    """Tuples that name different places in a tensor whose first axis grows."""

    def make(rng: np.random.Generator, growth: int) -> Any:
        grown = (shape[0] * growth, *shape[1:])
        return np.stack(np.unravel_index(rng.permutation(np.prod(grown))[: count * growth], grown), axis=1)

    return Operand(make)


def resize(label: str, x: Operand, scales: list[float], **attributes: Any) -> Row:
    return op(f"Resize {label}", x, None, const(scales, np.float32), **attributes)


def regions(count: int, leading_zero: bool = False) -> Operand:
    def make(rng: np.random.Generator, growth: int) -> Any:
        corners = 30 * rng.random((count * growth, 2), np.float32)
        images = [np.zeros_like(corners[:, :1])] * leading_zero
        return np.hstack([*images, corners, corners + 2 + 18 * rng.random(corners.shape, np.float32)])

    return Operand(make)


def turns(count: int) -> Operand:
    return Operand(lambda rng, growth: count * growth)


FEATURES = data(1, 256, 50, 50, grows=None)
STATE = data(1, 256, grows=None)
SPLIT = helper.make_node("SplitToSequence", ["i0"], ["sequence"])
JOIN = helper.make_node("ConcatFromSequence", ["o0"], ["joined"], axis=0)
NEGATE = parser.parse_graph("negate () => (float[] y) { y = Neg(i1) }")
LOOP = parser.parse_graph("""turn (int64 n, bool go, float[1,256] h)
    => (bool on, float[1,256] next, float[1,256] seen) {
    on = Identity(go)  t = Tanh(h)  next = Add(t, i2)  seen = Neg(next) }""")
SCAN = parser.parse_graph("""turn (float[1,256] h, float[1,256] x) => (float[1,256] next, float[1,256] seen) {
    t = Tanh(h)  next = Add(t, x)  seen = Neg(next) }""")
MAP = parser.parse_graph("each (float[1,4096] x) => (float[1,4096] y) { y = Tanh(x) }")

ROWS = [
    *for_types((np.float32, np.float16, np.int64, np.uint8), copies),
    *(
        op(f"Pad {mode}", data(1, 64, 128, 128), const([0, 0, 3, 3] * 2), mode=mode)
        for mode in ("reflect", "edge", "wrap")
    ),
    op("Slice reversed", data(*MATRIX), const([-1]), const([-2000]), const([1]), const([-1])),
    op("Slice boxes", data(25200, 85), const([0]), const([4]), const([1])),
    op("CenterCropPad", data(1, 3, 720, 1280), const([640, 640]), axes=[2, 3]),
    op("Crop", data(*PHOTO), border=[8, 8, 8, 8], version=9),
    op("DepthToSpace", data(1, 48, 180, 320), blocksize=4, mode="CRD"),
    op("DepthToSpace by 2", data(1, 256, 64, 64), blocksize=2),
    op("SpaceToDepth", data(1, 3, 640, 640), blocksize=2),
    op("Trilu", data(4, 512, 512)),
    op("EyeLike", data(*MATRIX)),
    op("OneHot", indices(256, 4096), const(256), const([0, 1], np.float32)),
    op("ReverseSequence", data(32, 128, 256), indices(128, 32), batch_axis=0, time_axis=1),
    op("GatherND", data(512, 512, 4), indices(512, 100_000, 2)),
    op("ScatterND rows", data(10000, 128), distinct(5000, 10000), data(5000, 128)),
    op("ScatterND points", data(500, 500), distinct(100_000, 500, 500), data(100_000)),
    op("ScatterND with add", data(2000, 64), indices(2000, 10000, 1), data(10000, 64), reduction="add"),
    op(
        "ScatterElements with add", data(2000, 64), indices(2000, 10000, 64), data(10000, 64), reduction="add"
    ),
    op("TensorScatter", data(1, 8, 2048, 64), data(1, 8, 1, 64), indices(2048, 1)),
    op("Col2Im", data(1, 288, 4096), const([64, 64]), const([3, 3]), pads=[1] * 4),
    op(
        "MaxUnpool",
        data(1, 64, 56, 56),
        Operand(lambda rng, growth: 4 * np.arange(growth * 64 * 56 * 56).reshape(-1, 64, 56, 56)),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    *(
        resize(f"{mode} by 2", data(1, 64, 80, 80), [1, 1, 2, 2], mode=mode)
        for mode in ("nearest", "linear", "cubic")
    ),
    *(
        resize(f"{mode} of a photo", data(*PHOTO), [1, 1, 0.375, 0.375], mode=mode)
        for mode in ("nearest", "linear")
    ),
    resize("with antialiasing", data(*PHOTO), [1, 1, 0.25, 0.25], mode="linear", antialias=1),
    resize("of bytes", data(*PHOTO, dtype=np.uint8), [1, 1, 0.375, 0.375], mode="linear", differs=ROUNDS),
    resize(
        "of bytes, channels last",
        data(1, 720, 1280, 3, dtype=np.uint8),
        [1, 0.375, 0.375, 1],
        mode="linear",
        differs=ROUNDS,
    ),
    resize("nearest of bytes", data(1, 1, 360, 640, dtype=np.uint8), [1, 1, 2, 2]),
    resize("of a volume", data(1, 8, 24, 32, 32), [1, 1, 2, 2, 2], mode="linear"),
    resize("of a signal", data(1, 64, 2000), [1, 1, 8]),
    op("GridSample of features", data(8, 32, 80, 80), data(8, 300, 12, 2, between=(-1, 1))),
    op(
        "GridSample of a picture",
        data(1, 3, 512, 512),
        data(1, 512, 512, 2, between=(-1.1, 1.1)),
        padding_mode="border",
    ),
    op("GridSample of a volume", data(1, 4, 32, 32, 32), data(1, 32, 32, 32, 3, between=(-1, 1))),
    op("AffineGrid", data(1, 2, 3, grows=None), const([1, 3, 512, 512])),
    op(
        "RoiAlign",
        FEATURES,
        regions(100),
        indices(1, 100),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
        version=21,
    ),
    op("MaxRoiPool", FEATURES, regions(100, leading_zero=True), pooled_shape=[7, 7], version=21),
    op("Loop", turns(1000), None, STATE, body=LOOP, outputs=2),
    op("Scan", STATE, data(1000, 1, 256), body=SCAN, num_scan_inputs=1, outputs=2),
    replace(
        op("If", Operand(lambda rng, growth: True), data(*MATRIX), then_branch=NEGATE, else_branch=NEGATE),
        before=[helper.make_node("Not", ["i0"], ["condition"])],
    ),
    replace(op("SplitToSequence", data(256, 4096)), after=[JOIN]),
    replace(op("ConcatFromSequence", data(256, 4096), axis=0, new_axis=1), before=[SPLIT]),
    replace(op("SequenceConstruct", data(*MATRIX), data(*MATRIX)), after=[JOIN]),
    replace(op("SequenceMap", data(256, 4096), body=MAP), before=[SPLIT], after=[JOIN]),
]
