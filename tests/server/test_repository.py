"""Triton's model repositories, and files that change."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import planish
from support.command import command
from support.serving import eventually, gain_model, put, serving

CONFIG = """name: "gain"  # As its folder is named.
platform: "onnxruntime_onnx"
max_batch_size: 8
input [ { name: "x", data_type: TYPE_FP32, dims: [ 2 ] } ]
output [ { name: 'y' data_type: TYPE_FP32 dims: [ 2 ] } ]
instance_group [ { count: 2 kind: KIND_GPU } ]
dynamic_batching { max_queue_delay_microseconds: 100000 }
version_policy: { latest { num_versions: 2 } }
"""


def gain_of(server, model="gain", value=1):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [value, 0]}]}
    return server.json(f"/v2/models/{model}/infer", request)["outputs"][0]["data"][0] / value


@pytest.mark.parametrize(
    "config", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n"), CONFIG.replace("\n", "\r")]
)
def test_versions_and_a_configuration(config):
    put("models/gain/config.pbtxt", config.encode())
    for version in (1, 2, 10):
        put(f"models/gain/{version}/model.onnx", gain_model(version))
    put("models/built/3/model.planish", planish.build(gain_model(5)).serialize())
    with serving("models") as server:
        metadata = server.json("/v2/models/gain")
        assert (metadata["versions"], len(metadata["outputs"])) == (["2", "10"], 1)
        assert [gain_of(server, name) for name in ("gain", "gain/versions/2", "built")] == [10, 2, 5]
        assert server.json("/v2/models/gain/config")["max_batch_size"] == 8
        assert "ignored: instance_group" in server.log


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("sequence_batching {}", "sequence_batching"),
        ('input { name: "x" reshape: { shape: [] } }', "reshape"),
        ('backend: "python"', "only ONNX"),
        ('name: "other"', "not that of its folder"),
        ('output { name: "w" }', '"w"'),
        ("max_batch_size: many", "whole number"),
        ('default_model_filename: "../../x"', "version's folder"),
        ("version_policy { specific { versions: [7] } }", "gain/7"),
        ('\ninput [ { name: "x', "line 2"),
    ],
)
def test_a_configuration_that_cannot_be_honoured(config, message):
    put("models/gain/config.pbtxt", config.encode())
    put("models/gain/1/model.onnx", gain_model(1))
    assert message in command("serve", "models", "--port", 0, status=1).stderr


def test_paths_that_will_not_do():
    put("a/m.onnx", gain_model(1))
    assert "no model repository" in command("serve", "a", status=1).stderr
    assert "would both be" in command("serve", "a/m.onnx", "m.onnx", status=2).stderr
    assert "gone.onnx" in command("serve", "gone.onnx", status=1).stderr


def test_a_replaced_file_drops_no_request():
    is_done = threading.Event()

    def ask(value):
        gains = []
        while not is_done.is_set():
            gains.append(gain_of(server, value=value))
        return gains

    with serving(put("gain.onnx", gain_model(2)), "--max-batch", 4) as server, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(ask, value) for value in range(1, 5)]
        try:
            put("gain.onnx", gain_model(3).SerializeToString()[:-20])
            eventually(lambda: "stays as it was" in server.log)
            put("gain.onnx", gain_model(3))
            eventually(lambda: server.log.count("serving gain") == 2)
        finally:
            is_done.set()
        answers = [caller.result() for caller in callers]
        assert all(gains == sorted(gains) and set(gains) <= {2, 3} for gains in answers)
        assert server.metric("request_success") == sum(map(len, answers))
        assert gain_of(server) == 3


def test_new_versions_and_models_are_taken_up():
    put("models/gain/1/model.onnx", gain_model(1))
    with serving("models") as server:
        put("models/gain/2/model.onnx", b"not a model")
        eventually(lambda: "stays as it was" in server.log)
        assert gain_of(server) == 1
        put("models/gain/2/model.onnx", gain_model(2))
        put("models/other/1/model.onnx", gain_model(7))
        eventually(lambda: gain_of(server) == 2 and server.ask("/v2/models/other/ready").status == 200)
        assert server.json("/v2/models/gain")["versions"] == ["2"]
