"""Ten minutes of twice the clients that the server has room for, while its model keeps being replaced."""

import itertools
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np

from support import from_text, normal
from support.serving import put, serving

SECONDS = int(os.environ.get("PLANISH_OVERLOAD_SECONDS", 600))
QUEUE = 64


def slow_gain_model(gain):
    """The second output makes the run take longer than its request does."""
    graph = """g (float[n,2] x) => (y, z) {
        y = Mul(x, gain)
        a = MatMul(x, first)  b = Tanh(a)  c = MatMul(b, second)  z = ReduceMax(c, last)
    }"""
    weights = {"first": normal(2, 1024), "second": normal(1024, 1024), "last": [1]}
    return from_text(graph, weights | {"gain": np.float32(gain)})


def test_every_answer_is_its_own_and_memory_stays_flat(tmp_path):
    path = put(tmp_path / "gain.onnx", slow_gain_model(2))
    with serving(path, "--max-queue", QUEUE, "--max-batch", 8) as server:
        script, url = (
            Path(__file__).with_name("overload.lua"),
            f"http://127.0.0.1:{server.port}/v2/models/gain/infer",
        )
        wrk = subprocess.Popen(
            ["wrk", "-t1", f"-c{2 * QUEUE}", f"-d{SECONDS}s", "--timeout", "60s", "-s", script, url],
            stdout=subprocess.PIPE,
        )
        memory, files = [], itertools.cycle([slow_gain_model(3), b"no model", slow_gain_model(2)])
        while wrk.poll() is None:
            put(path, next(files))
            for value in range(1, 20):
                tensor = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [value, 1]}
                response = server.ask("/v2/models/gain/infer", {"inputs": [tensor]})
                assert response.status == 503 or json.loads(response.data)["outputs"][0]["data"] in (
                    [2 * value, 2],
                    [3 * value, 3],
                )
                time.sleep(0.1)
            memory.append(server.memory())
        counts = json.loads(wrk.stdout.read().splitlines()[-1])
        reloads = server.log.count("serving gain") - 1

    _, early, _, late = (np.median(part) / 2**20 for part in np.array_split(memory, 4))
    print(f"{counts}; {reloads} reloads; {early:.1f} MiB in the second quarter, and {late:.1f} in the last")
    assert counts["wrong"] == counts["lost"] == 0
    assert min(counts["right"], counts["refused"], reloads) > 0
    assert 0 < counts["rejected"] <= counts["malformed"]
    assert late <= 1.1 * early
