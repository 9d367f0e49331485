"""The Open Inference Protocol, from the bytes up."""

import json
import struct
from urllib.parse import quote

import ml_dtypes
import numpy as np
import pytest

from support.serving import DATATYPES, echo_model, gain_model, put, serving

ODD_NAME = 'a "b"\\\nç'
INFER = "/v2/models/double/infer"
X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2.5]}
TYPES = {"BF16": ml_dtypes.bfloat16, "FP32": np.float32}
VALUES = {
    "BOOL": [True, False],
    "BYTES": ["", 'é\0"\n'],
    **{
        name: [int(np.iinfo(kind).min), int(np.iinfo(kind).max)]
        for name, kind in DATATYPES.items()
        if "INT" in name
    },
    **dict.fromkeys(["FP16", "BF16", "FP32", "FP64"], (-0.0, 1.5)),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models = {"echo": echo_model(), "double": gain_model(2), ODD_NAME: gain_model(3)}
    with serving(*(put(folder / f"{name}.onnx", model) for name, model in models.items())) as running:
        yield running


def as_bytes(name):
    if name == "BYTES":
        return b"".join(struct.pack("<I", len(each.encode())) + each.encode() for each in VALUES[name])
    return np.array(VALUES[name], TYPES.get(name, DATATYPES[name])).tobytes()


def binary_request(header, data):
    text = json.dumps(header).encode()
    return {"body": text + data, "headers": {"Inference-Header-Content-Length": len(text)}}


def test_health_and_metadata(server):
    assert server.json("/v2/health/live") == {"live": True}
    assert server.json("/v2/health/ready") == {"ready": True}
    assert server.json("/v2/models/double/versions/1/ready") == {"name": "double", "ready": True}
    assert "binary_tensor_data" in server.json("/v2/?query")["extensions"]
    metadata = server.json("/v2/models/double")
    assert metadata["versions"] == ["1"]
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]
    assert server.ask("/v2/health/live", method="HEAD").status == 200


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v2/models/none", 404),
        ("GET", "/v2/models/double/versions/2", 404),
        ("GET", "/v2/models/%2e%2e%2fdouble/%", 404),
        ("GET", INFER, 405),
        ("DELETE", "/v2/models/double", 405),
        ("POST", "/v2/repository/models/double/unload", 404),
    ],
)
def test_what_is_not_there(server, method, path, status):
    assert server.json(path, method=method, status=status)["error"]


def test_requested_outputs(server):
    answer = server.json(
        INFER, {"id": "a\n", "inputs": [X | {"data": [[1, 2.5]]}], "outputs": [{"name": "z"}]}
    )
    output = {"name": "z", "datatype": "FP32", "shape": [1, 2], "data": [-1, -2.5]}
    assert answer == {"model_name": "double", "model_version": "1", "id": "a\n", "outputs": [output]}
    empty = server.json(INFER, {"inputs": [X | {"shape": [0, 2], "data": []}]})
    assert [each["data"] for each in empty["outputs"]] == [[], []]


def test_every_datatype_as_json(server):
    inputs = [{"data": VALUES[name], "name": name, "datatype": name, "shape": [2]} for name in DATATYPES]
    outputs = server.json("/v2/models/echo/infer", {"inputs": inputs})["outputs"]
    assert json.dumps([each["data"] for each in outputs]) == json.dumps([VALUES[name] for name in DATATYPES])


def test_every_datatype_as_binary_data(server):
    inputs = [
        {
            "name": name,
            "datatype": name,
            "shape": [2],
            "parameters": {"binary_data_size": len(as_bytes(name))},
        }
        for name in DATATYPES
    ]
    data = b"".join(map(as_bytes, DATATYPES))
    header = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    response = server.ask("/v2/models/echo/infer", **binary_request(header, data))
    length = int(response.headers["Inference-Header-Content-Length"])
    assert response.data[length:] == data
    outputs = json.loads(response.data[:length])["outputs"]
    assert [each["parameters"] for each in outputs] == [each["parameters"] for each in inputs]


def test_floats_keep_every_bit(server):
    values = np.random.default_rng(0).integers(2**32, size=(40_000, 2), dtype=np.uint32).view(np.float32)
    values[~np.isfinite(values)] = np.finfo(np.float32).max
    answer = server.json(INFER, {"inputs": [X | {"shape": values.shape, "data": values.tolist()}]})
    assert np.float32(answer["outputs"][1]["data"]).tobytes() == (-values).tobytes()
    assert np.inf in answer["outputs"][0]["data"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (b"[]", "expected an object"),
        (b'{"inputs": [], "inputs": []}', "twice"),
        (b"[" * 100_000, "nested"),
        (b'{"inputs": [{"data": ' + b"[" * 100_000, "nested"),
        (b'{"other": [' + b"0," * 200_000 + b"0]}", "beside its data"),
        ({}, '"inputs" is missing'),
        ({"inputs": []}, '"x" is missing'),
        ({"inputs": [X, X]}, "given twice"),
        ({"inputs": [X | {"name": "w"}]}, '"w"'),
        ({"inputs": [X | {"datatype": "FP8"}]}, "unknown datatype"),
        ({"inputs": [X | {"datatype": "FP64"}]}, "float32"),
        ({"inputs": [X | {"shape": [2, 1]}]}, "[2,1]"),
        ({"inputs": [X | {"shape": [-1, 2]}]}, "negative"),
        ({"inputs": [X | {"shape": [2**30, 2]}]}, "has 2 values"),
        ({"inputs": [X | {"shape": [2**62, 2**62]}]}, '"x"'),
        ({"inputs": [X | {"data": [1, "2"]}]}, "not FP32"),
        ({"inputs": [X | {"data": [1, None]}]}, "null"),
        ({"inputs": [X | {"data": [1, 1e39]}]}, "value 1"),
        ({"inputs": [X | {"datatype": "INT8"}]}, "value 1"),
        ({"inputs": [X | {"datatype": "UINT8", "data": [-1, 0]}]}, "value 0"),
        ({"inputs": [X | {"parameters": {"binary_data_size": 8}}]}, "either"),
        ({"inputs": [X], "outputs": [{"name": "w"}]}, 'no output "w"'),
        ({"inputs": [X], "outputs": [{"name": "y", "parameters": {"classification": 2}}]}, "not supported"),
        ({"inputs": [X], "parameters": {"sequence_id": 5}}, "not supported"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request(server, body, message):
    assert message in server.json(INFER, body, status=400)["error"]


@pytest.mark.parametrize(
    ("datatype", "size", "data"),
    [
        ("FP32", 8, bytes(7)),
        ("FP32", 8, bytes(9)),
        ("FP32", 7, bytes(7)),
        ("BOOL", 2, b"\0\2"),
        ("BYTES", 8, b"\xff" * 8),
    ],
)
def test_bad_binary_data(server, datatype, size, data):
    tensor = {"name": "x", "datatype": datatype, "shape": [1, 2], "parameters": {"binary_data_size": size}}
    assert server.json(INFER, status=400, **binary_request({"inputs": [tensor]}, data))["error"]


def test_names_stay_text(server):
    path = f"/v2/models/{quote(ODD_NAME)}/infer"
    assert server.json(path, {"inputs": [X]})["model_name"] == ODD_NAME
    server.ask("/v2/models/unknown%0Aerror:%20forged/infer", {})
    metrics = server.ask("/metrics").data.decode()
    assert r'nv_inference_request_success{model="a \"b\"\\\nç",version="1"} 1' in metrics
    assert "forged" not in metrics + server.log
    assert all(line.startswith("note: ") for line in server.log.splitlines())
