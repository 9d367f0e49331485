"""Clients that are slow, many or gone, and the end of the server."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse

import pytest

from support import from_text
from support.command import command
from support.loops import COUNTING, FOR_EVER
from support.serving import eventually, put, serving

COUNT = "/v2/models/count/infer"
HEAD = f"POST {COUNT} HTTP/1.1\r\nHost: test\r\n"


@pytest.fixture(autouse=True)
def model(in_empty_folder):
    put("count.onnx", from_text(COUNTING))


def turns(count):
    return {"inputs": [{"name": "n", "datatype": "INT64", "shape": [1], "data": [count]}]}


def sending(server, text):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    client.sendall(text.encode())
    return client


def posting(server, count):
    body = json.dumps(turns(count))
    return sending(server, f"{HEAD}Content-Length: {len(body)}\r\n\r\n{body}")


def status_from(client):
    with closing(client):
        response = HTTPResponse(client)
        response.begin()
        return response.status


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"{HEAD}Content-Length: 2000\r\n\r\n", 413),
        (f"{HEAD}Transfer-Encoding: chunked\r\n\r\n800\r\n" + "x" * 2048, 413),
        (f"{HEAD}Long: " + "x" * 100_000, 431),
        (f"{HEAD}Content-Length: 1\r\nContent-Encoding: gzip\r\n\r\nx", 415),
        (f"{HEAD}Content-Length: 1\r\nInference-Header-Content-Length: 2\r\n\r\nx", 400),
        ("\x16\x03\x01 hello\r\n\r\n", 400),
        (f"{HEAD}Content-Length: 10\r\n\r\nslow", 408),
        (HEAD, 408),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_request_past_a_limit(text, status):
    with serving("count.onnx", "--max-body", "1K", "--timeout", 0.5) as server:
        assert status_from(sending(server, text)) == status
        assert server.ask(COUNT, turns(1)).status == 200


def test_chunks_pipelining_and_expecting():
    body = json.dumps(turns(5))
    with serving("count.onnx") as server:
        with closing(
            sending(server, f"{HEAD}Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
        ) as client:
            assert client.recv(100).startswith(b"HTTP/1.1 100")
            client.sendall(
                f"{len(body):x}\r\n{body}\r\n0\r\n\r\nGET /v2/health/live HTTP/1.0\r\n\r\n".encode()
            )
            answers = client.makefile("rb").read()
        assert answers.index(b'"data":[5]') < answers.index(b'{"live":true}')


@pytest.mark.unsanitized("a sanitizer takes memory of its own")
def test_a_declared_length_takes_no_memory():
    with serving("count.onnx") as server:
        before = server.memory("VmSize")
        clients = [sending(server, f"{HEAD}Content-Length: 200000000\r\n\r\n{{") for _ in range(50)]
        assert server.ask("/v2/health/live").status == 200
        assert server.memory("VmSize") - before < 500e6
        for client in clients:
            client.close()


def test_slow_clients_give_way():
    with serving("count.onnx", "--max-connections", 8) as server:
        slow = [sending(server, HEAD) for _ in range(40)]
        assert server.json(COUNT, turns(2))["outputs"][0]["data"] == [2]
        for client in slow:
            client.close()


def test_a_full_queue_and_clients_that_leave():
    with serving("count.onnx", "--max-queue", 4) as server:
        clients = [posting(server, FOR_EVER) for _ in range(4)]
        # The server reads these before it reads a later connection's second request.
        with closing(server.connect()) as later:
            for _ in range(2):
                later.request("GET", "/v2")
                later.getresponse().read()
        assert "queue is full" in server.json(COUNT, turns(1), status=503)["error"]
        for client in clients:
            client.close()
        eventually(lambda: server.metric("request_failure", "CANCELED") == 4)
        assert server.ask(COUNT, turns(1)).status == 200
        assert server.metric("request_failure", "REJECTED") == 1


def test_busy_connections_and_a_request_that_takes_too_long():
    with serving("count.onnx", "--max-connections", 1, "--timeout", 2) as server:
        client = posting(server, FOR_EVER)
        # Until the server has read that request, its connection would give way to another.
        time.sleep(0.5)
        assert "connections" in server.json("/v2", status=503)["error"]
        assert status_from(client) == 503


def test_sigterm_finishes_what_was_accepted():
    with serving("count.onnx") as server, ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(status_from, posting(server, 20_000)) for _ in range(8)]
        idle, slow = sending(server, ""), sending(server, HEAD)
        server.ask("/v2")
        server.process.send_signal(signal.SIGTERM)
        assert [answer.result() for answer in answers] == [200] * 8
        assert server.process.wait(30) == 0
        assert (idle.recv(1), status_from(slow)) == (b"", 408)
        idle.close()


def test_a_port_that_is_taken():
    with serving("count.onnx") as server:
        assert "cannot listen" in command("serve", "count.onnx", "--port", server.port, status=1).stderr
