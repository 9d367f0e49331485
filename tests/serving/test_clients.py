"""The real clients of Triton and KServe: `make test-serving`."""

import asyncio

import kserve
import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from support.serving import DATATYPES, echo_model, gain_model, put, serving

X = np.float32([[1, 2], [3, 4.5]])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with serving(
        put(folder / "echo.onnx", echo_model()), put(folder / "double.onnx", gain_model(2))
    ) as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=8) as connected:
        yield connected


def test_tritons_questions(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("double", "1")
    assert not client.is_model_ready("none")
    assert client.get_server_metadata()["name"] == "planish"
    assert client.get_model_metadata("double")["inputs"][0]["shape"] == [-1, 2]
    assert client.get_model_config("double")["input"][0]["data_type"] == "TYPE_FP32"
    with pytest.raises(InferenceServerException, match='"x" is missing'):
        client.infer("double", [])


@pytest.mark.parametrize("is_binary", [True, False])
def test_every_datatype_through_tritons_client(client, is_binary):
    arrays = {
        name: np.array([b"a", "é".encode()] if name == "BYTES" else [1, 0], triton_to_np_dtype(name))
        for name in DATATYPES
    }
    # This client sends BF16 only as binary data.
    as_binary = {name: is_binary or name == "BF16" for name in DATATYPES}
    inputs = [
        triton.InferInput(name, [2], name).set_data_from_numpy(arrays[name], as_binary[name])
        for name in DATATYPES
    ]
    outputs = [triton.InferRequestedOutput(f"{name}.out", as_binary[name]) for name in DATATYPES]
    result = client.infer("echo", inputs, outputs=outputs, request_id="7")
    assert result.get_response()["id"] == "7"
    for name, array in arrays.items():
        expected = ["a", "é"] if name == "BYTES" and not is_binary else array.tolist()
        assert result.as_numpy(f"{name}.out").tolist() == expected


def test_tritons_concurrent_requests(client):
    pending = [
        client.async_infer("double", [triton.InferInput("x", [2, 2], "FP32").set_data_from_numpy(X + i)])
        for i in range(40)
    ]
    for i, request in enumerate(pending):
        np.testing.assert_array_equal(request.get_result().as_numpy("y"), 2 * (X + i))


@pytest.mark.parametrize("is_binary", [True, False])
def test_kserves_client(server, is_binary):
    async def ask():
        client, url = (
            kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")),
            f"http://127.0.0.1:{server.port}",
        )
        assert await client.is_server_live(url)
        assert await client.is_server_ready(url)
        assert await client.is_model_ready(url, "double")
        tensor = kserve.InferInput("x", [2, 2], "FP32")
        tensor.set_data_from_numpy(X, binary_data=is_binary)
        request = kserve.InferRequest("double", [tensor], parameters={"binary_data_output": is_binary})
        return await client.infer(url, request, model_name="double")

    np.testing.assert_array_equal(asyncio.run(ask()).get_output_by_name("y").as_numpy(), 2 * X)


def test_prometheus_reads_the_metrics(server):
    families = text_string_to_metric_families(server.ask("/metrics").data.decode())
    assert {family.name: family.type for family in families}["nv_inference_request_success"] == "counter"
