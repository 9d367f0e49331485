import types

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import planish
from support import assert_close, from_nodes, node, normal

NUMERIC_TYPES = [
    helper.tensor_dtype_to_np_dtype(code)
    for code in TensorProto.DataType.values()
    if code not in (TensorProto.UNDEFINED, TensorProto.STRING)
]
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def echo(like):
    return planish.build(from_nodes([node("Identity", "x")], {"x": like}))


def both_ways(engine, value):
    """What comes back from an engine, having checked that a context gives the same."""
    result = engine.run({"x": value})["y"]
    assert_close(engine.context().run({"x": value})["y"], result, tolerance=0)
    return result


@pytest.mark.parametrize("dtype", NUMERIC_TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (100, 100)], ids=str)
def test_every_element_type_comes_back(dtype, shape):
    x = np.resize(np.array([1, -2, 0, 1, -1]), shape).astype(dtype)
    engine = echo(x)
    assert engine.inputs[0].dtype == engine.outputs[0].dtype == dtype
    y = both_ways(engine, x)
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.int2])
def test_narrow_integers_keep_their_sign(dtype):
    x = np.array([-2, -1, 1]).astype(dtype)
    engine = planish.build(from_nodes([node("Cast", "x", to=TensorProto.INT32)], {"x": x}, opset=25))
    assert both_ways(engine, x).tolist() == [-2, -1, 1]


def test_any_layout_is_accepted():
    x = normal(4, 6)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    frozen = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    engine = echo((np.float32, [None, None]))
    for array in (x.T, x[::-1, ::2], np.broadcast_to(x[0], (3, 6)), x.astype(">f4"), misaligned, frozen):
        assert_close(both_ways(engine, array), array.astype(np.float32), tolerance=0)
    assert_close(both_ways(engine, memoryview(x)), x)
    assert_close(engine.context().run(types.MappingProxyType({"x": x}))["y"], x)


@pytest.mark.parametrize(
    ("dtype", "value", "accepted"),
    [
        (np.float32, 2, True),
        (np.float32, [[0.5, 1]], True),
        (np.float32, [], True),
        (np.float32, np.float32(2), True),
        (np.uint8, [1, 255], True),
        (np.int64, np.array([1], np.longlong), True),
        (np.bool_, True, True),
        (np.float32, np.float64(2), False),
        (np.float32, "2", False),
        (np.float32, [[1], [1, 2]], False),
        (np.float32, object(), False),
        (np.int64, [1.5], False),
        (np.uint8, [256], False),
        (np.bool_, 2, False),
        (np.uint8, [1, np.int64(-1)], False),
        (np.int64, [2**63], False),
        (np.float16, [65519.0, 1e-10, -np.inf, np.nan], True),
        (np.float16, [1, 1e6], False),
        (np.float16, 70000, False),
        (np.float32, [-1e300], False),
        (np.complex64, [1 + 1e300j], False),
        (ml_dtypes.bfloat16, [1e38], True),
        (ml_dtypes.bfloat16, [1e39], False),
        (ml_dtypes.float8_e4m3fn, [448, 0.3], True),
        (ml_dtypes.float8_e4m3fn, [1000], False),
        (ml_dtypes.float8_e4m3fn, [np.inf], False),
        (ml_dtypes.float4_e2m1fn, [100], False),
        (ml_dtypes.float4_e2m1fn, [np.nan], False),
    ],
)
def test_python_numbers_take_the_type_that_holds_them(dtype, value, accepted):
    engine = echo((dtype, None))
    if accepted:
        assert_close(both_ways(engine, value), np.array(value, dtype))
    else:
        with pytest.raises(planish.Error, match='input "x"'):
            engine.run({"x": value})


def test_strings():
    engine = echo((object, None))
    words = np.array([["naïve", ""], ["a\0b", "\udcff"]], object)
    assert_close(both_ways(engine, words), words)
    assert_close(both_ways(engine, words.T), words.T)
    assert_close(both_ways(engine, words.tolist()), words)
    for form in (np.array(["é"]), np.array(["é".encode()]), np.array(["é"], np.dtypes.StringDType())):
        assert both_ways(engine, form).tolist() == ["é"]
    with pytest.raises(planish.Error, match="an object of type int"):
        engine.run({"x": np.array([1], object)})


def test_sequences():
    engine = echo(helper.make_sequence_type_proto(FLOATS))
    assert engine.inputs[0].kind == engine.outputs[0].kind == "sequence"
    for items in ([], [normal(2), normal(100, 100).T]):
        result = both_ways(engine, items)
        assert_close(result, items)
        assert not any(np.shares_memory(*pair) for pair in zip(result, items, strict=True))
    for wrong in (normal(2), [np.zeros(2)], [None]):
        with pytest.raises(planish.Error, match='input "x" must be sequence<float32>'):
            engine.run({"x": wrong})


def test_optionals():
    engine = echo(helper.make_optional_type_proto(FLOATS))
    assert engine.inputs[0].optional
    assert both_ways(engine, None) is None
    context = engine.context()
    assert_close(context.run({"x": normal(2)}), {"y": normal(2)})
    assert context.run({}) == {"y": None}


def test_maps():
    nodes = [
        node("ai.onnx.ml::DictVectorizer", "x", "row", string_vocabulary=["a", "b", "c"]),
        node("ai.onnx.ml::ZipMap", "row", classlabels_int64s=[7, 8, 9]),
    ]
    engine = planish.build(from_nodes(nodes, {"x": helper.make_map_type_proto(TensorProto.STRING, FLOATS)}))
    assert (engine.inputs[0].kind, engine.outputs[0].kind) == ("map", "map_sequence")
    assert both_ways(engine, {"c": 0.5, "a": 2}) == [{7: 2, 8: 0, 9: 0.5}]
    assert both_ways(engine, {}) == [{7: 0, 8: 0, 9: 0}]
    with pytest.raises(planish.Error, match='input "x" must be map<string,float32>'):
        engine.run({"x": {1: 2.0}})
