"""What converters write outside the standard: ONNX's experimental operators, and ONNX Runtime's own."""

import numpy as np
import pytest

import planish
from support import assert_runtimes_agree, from_nodes, node, normal, operators
from support.arrays import codes, counting, floats, i32, ints
from support.contrib import gives, matches, refuses

IMAGE = normal(2, 3, 5, 6)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {}),
        ("Affine", {"alpha": 2.0, "beta": -1.5}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 50.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
    ],
)
def test_experimental(op, attributes):
    operators.matches_onnxruntime(op, IMAGE, opset=8, **attributes)


def test_dynamic_slice():
    operators.matches_onnxruntime("DynamicSlice", IMAGE, i32(1, -4), i32(9, -1), i32(3, 2), opset=9)
    operators.matches_onnxruntime("DynamicSlice", IMAGE, ints(1, 0), ints(2, -1), opset=9)


def test_constant_fill():
    operators.gives(np.full((2, 3), 7, np.int32), "ConstantFill", shape=[2, 3], value=7.0, dtype=6, opset=7)
    operators.gives(
        np.zeros((2, 3, 4), np.float32),
        "ConstantFill",
        ints(2, 3),
        input_as_shape=1,
        extra_shape=[4],
        opset=7,
    )
    operators.gives(np.ones_like(IMAGE), "ConstantFill", IMAGE, value=1.0, opset=7)


@pytest.mark.parametrize("op", ["MemcpyFromHost", "MemcpyToHost"])
def test_copies_between_devices(op):
    operators.gives(IMAGE, op, IMAGE)


def test_bad_experimental_nodes_are_refused():
    operators.refuses("size of the bias", "ImageScaler", IMAGE, bias=[1.0, 2.0], opset=8)
    operators.refuses("[N,C,H,W]", "ImageScaler", IMAGE[0], opset=8)
    operators.refuses("does not lie inside", "Crop", IMAGE, border=[4, 0, 3, 0], opset=8)
    operators.refuses("border must hold", "Crop", IMAGE, scale=[2, 2], opset=8)
    operators.refuses("alpha", "ScaledTanh", IMAGE, beta=1.0, opset=8)


def test_operators_that_later_became_standard():
    matches("Range", np.int32(2), np.int32(7))
    matches("Range", floats(5), floats(1), floats(-1.5))
    matches("Pad", IMAGE, ints([0, 0, 1, -1, 0, 1, 0, 2]), floats(7))
    matches("Pad", IMAGE, ints(0, 0, 1, 2, 0, 0, 2, 1), mode="reflect")
    matches("GatherND", IMAGE, i32([1, 2], [0, -1]))
    matches("Trilu", IMAGE)
    matches("Trilu", IMAGE, np.int64(-1), upper=0)
    matches("Unique", floats(2, 1, 1, 3, 4, 3), outputs=3)
    matches("MatMulInteger16", codes(3, 4, dtype=np.int16), codes(4, 2, dtype=np.int16) // 4)
    for axis in (0, 2, -1):
        matches("ExpandDims", IMAGE, np.int32(axis), constant=[1] * (axis == 2))


@pytest.mark.parametrize(
    "attributes", [{}, {"mode": "nearest", "padding_mode": "border"}, {"mode": "bicubic", "align_corners": 1}]
)
def test_grid_sample(attributes):
    matches("GridSample", IMAGE, normal(2, 4, 3, 2), **attributes)


@pytest.mark.parametrize("constant", [[1], [1, 2, 3]])
def test_conv_transpose_with_dynamic_pads(constant):
    inputs = [IMAGE, normal(3, 2, 3, 3), ints(1, 0, 2, 1), normal(6)]
    matches(
        "ConvTransposeWithDynamicPads",
        *inputs,
        strides=[2, 3],
        output_padding=[1, 0],
        group=3,
        constant=constant,
    )


@pytest.mark.parametrize(
    "attributes", [{"size": 2}, {"size": 3, "dim": 2, "step": 2}, {"size": 2, "dim": 0, "step": 5}]
)
def test_unfold_tensor(attributes):
    matches("UnfoldTensor", IMAGE, **attributes)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12), (np.float16, 4e-3)]
)
def test_inverse(dtype, tolerance):
    matches("Inverse", (normal(2, 3, 4, 4) + 4 * np.eye(4)[::-1]).astype(dtype), tolerance=tolerance)


def test_the_inverse_needs_pivots_and_a_singular_matrix_has_none():
    gives(floats([0, 0.5], [1, 0]), "Inverse", floats([0, 1], [2, 0]))
    model = from_nodes([node("com.microsoft::Inverse", "x")], {"x": normal(2, 2, 2)})
    y = planish.build(model).run({"x": floats([[1, 2], [2, 4]], np.eye(2))})["y"]
    assert not np.isfinite(y[0]).any()
    assert (y[1] == np.eye(2)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distances(dtype, metric):
    matches("CDist", normal(3, 7, dtype=dtype), normal(5, 7, dtype=dtype), metric=metric)


def test_near_neighbours_far_from_the_origin_keep_their_distance():
    gives(
        floats([0, 0.25]),
        "CDist",
        floats([1e4, 1e4]),
        floats([1e4, 1e4], [1e4, 1e4 + 0.25]),
        metric="euclidean",
    )


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(3, 4), (1, 1)])
def test_crop_and_resize(mode, size):
    boxes = floats([0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.3, 0.2, 0.6, 1.4])
    matches("CropAndResize", IMAGE, boxes, i32(1, 0, 1), i32(*size), mode=mode, extrapolation_value=7.0)


@pytest.mark.parametrize("costs", [normal(7, 11), normal(1, 9, 4), np.round(normal(8, 8)), counting(1, 1)])
def test_dynamic_time_warping(costs):
    matches("DynamicTimeWarping", costs)


def strings(*values):
    return np.array(values, object)


SENTENCES = strings("red fish, blue fish", "", "a né;;  日本語 x-ray\n", "ab")


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\pL+", "mincharnum": 3},
        {"tokenexp": "f|fi|fish|x*"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "."},
        {"tokenexp": "absent"},
        {"separators": [""]},
        {"separators": [" ", "[,;]+", "-"]},
        {"separators": [";", " "], "mincharnum": 2},
        {"separators": [r"\b"]},
    ],
)
def test_tokenizer(mark, rule):
    for shape in ([4], [2, 2]):
        matches(
            "Tokenizer", SENTENCES.reshape(shape), **{"mark": mark, "mincharnum": 1, "pad_value": "#"} | rule
        )


def test_no_strings_give_no_tokens():
    gives(
        np.empty((0, 0), object), "Tokenizer", strings(), mark=1, mincharnum=1, pad_value="", separators=[" "]
    )


@pytest.mark.parametrize(
    "x", [SENTENCES, i32(0, -1, 7), ints(2**40, 3), normal(2, 3), normal(3, dtype=np.float64)]
)
def test_murmur_hash(x):
    matches("MurmurHash3", x)
    matches("MurmurHash3", x, seed=42, positive=0)


def test_bad_nodes_are_refused():
    refuses("square matrices", "Inverse", IMAGE)
    refuses("metric", "CDist", normal(2, 2), normal(2, 2), metric="cosine")
    refuses("lengths of the two inputs' rows", "CDist", normal(2, 2), normal(2, 3))
    refuses("windows of size 7", "UnfoldTensor", IMAGE, size=7)
    refuses("no image 2", "CropAndResize", IMAGE, floats([0, 0, 1, 1]), i32(2), i32(2, 2))
    refuses("crop_size", "CropAndResize", IMAGE, floats([0, 0, 1, 1]), i32(0), i32(2, 0))
    refuses("[M,N] or [1,M,N]", "DynamicTimeWarping", IMAGE)
    refuses("32 or 64 bits", "MurmurHash3", codes(3))
    usual = {"mark": 0, "mincharnum": 2, "pad_value": ""}
    refuses("the pattern '(' is invalid", "Tokenizer", SENTENCES, tokenexp="(", **usual)
    refuses("needs separators or tokenexp", "Tokenizer", SENTENCES, **usual)
    refuses("mincharnum of 2", "Tokenizer", SENTENCES, separators=[""], **usual)
    refuses("only tokenise strings", "Tokenizer", IMAGE, tokenexp="a", **usual)


def test_a_tokenizer_feeds_a_vectoriser():
    nodes = [
        node(
            "com.microsoft::Tokenizer", "x", "words", tokenexp="[a-z]+", mark=0, mincharnum=1, pad_value="#"
        ),
        node(
            "TfIdfVectorizer",
            "words",
            mode="TF",
            min_gram_length=1,
            max_gram_length=1,
            max_skip_count=0,
            ngram_counts=[0],
            ngram_indexes=[0, 1],
            pool_strings=["fish", "ray"],
        ),
    ]
    model = from_nodes(nodes, {"x": (object, ["n"])})
    for sentences in (SENTENCES, strings("", "!")):
        assert_runtimes_agree(model, {"x": sentences})


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        ("com.microsoft::BeamSearch", "export the encoder and the decoder"),
        ("com.microsoft::PagedAttention", "without paged attention"),
        ("com.microsoft::QOrderedMatMul", "from before it was fused"),
        ("com.microsoft.nchwc::Conv", "ORT_ENABLE_EXTENDED"),
    ],
)
def test_what_stays_refused_says_what_to_export(op, advice):
    (problem,) = planish.check(from_nodes([node(op, "x")], {"x": IMAGE}, opset={"com.microsoft.nchwc": 1}))
    assert problem.code == "unsupported_operator"
    assert advice in problem.message
