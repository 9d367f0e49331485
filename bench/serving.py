"""Many callers: `engine.run` beside ONNX Runtime's, and `planish serve` beside MLServer."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import runtimes, timing
from bench.finding import Finding
from bench.latency import Settings
from bench.units import duration
from bench.zoo import MODELS, Tensors
from bench.zoo.language import made_once, run_python
from bench.zoo.model import REPOSITORY

CALLERS = (2, 8, 32)
CONNECTIONS = (1, 2, 4, 16, 64)
DATATYPES = {"float32": "FP32", "int64": "INT64"}
# wrk sends the lines of a file in turn.
WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, line))
  end
end
function request() sent = sent + 1 return requests[sent % #requests + 1] end
function done(summary, latency)
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6, summary.errors.status)
end
"""


class Load(NamedTuple):
    rate: float
    p99: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f} a second, p99 {duration(self.p99)}"


def under_callers(run: Callable[[], object], callers: int, seconds: float) -> Load:
    def call_until(end: float) -> list[float]:
        times = []
        while time.perf_counter() < end:
            times.append(timing.elapsed(run))
        return times

    timing.wait_until_idle()
    start = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        times = np.concatenate(list(pool.map(call_until, [start + seconds] * callers)))
    return Load(len(times) / (time.perf_counter() - start), float(np.percentile(times, 99)))


def many_callers(settings: Settings) -> Iterator[Finding]:
    import planish

    path, inputs = MODELS["mobilenetv2"].path(), MODELS["mobilenetv2"].inputs()
    session = runtimes.onnxruntime_session(path, runtimes.onnxruntime_options(threads=0))
    runs: list[Callable[[], object]] = [
        partial(planish.build(path).run, inputs),
        partial(session.run, None, inputs),
    ]
    for callers in CALLERS:
        ours, theirs = (under_callers(run, callers, settings.seconds) for run in runs)
        yield Finding(
            f"MobileNetV2 under {callers} callers",
            str(ours),
            f"a p99 below that of {theirs}",
            ours.p99 < theirs.p99,
        )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as held:
        return int(held.getsockname()[1])


@contextmanager
def running(command: list[str], port: int) -> Iterator[None]:
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )
    try:
        while process.poll() is None:
            time.sleep(0.2)
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/v2/models/model/ready")
                if connection.getresponse().status == 200:
                    yield
                    return
        raise RuntimeError(f"{command} ended with {process.returncode}")
    finally:
        # MLServer does not always end when it is asked to, nor do its workers.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def mlserver_command(folder: Path, port: int, workers: int) -> list[str]:
    """With no workers it runs the model in its own process, on all cores."""

    def install(environment: Path) -> None:
        run_python("-m", "venv", "--without-pip", environment)
        requirements = REPOSITORY / "requirements/mlserver.txt"
        run_python("-m", "pip", "--python", environment, "install", "--quiet", "--requirement", requirements)

    shutil.copy(REPOSITORY / "bench/mlserver_model.py", folder)
    parameters = {"uri": str(folder / "model.onnx"), "extra": {"threads": 1 if workers else 0}}
    model = {"name": "model", "implementation": "mlserver_model.OnnxModel", "parameters": parameters}
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    quick = {
        "debug": False,
        "gzip_enabled": False,
        "parallel_workers": workers,
        "metrics_dir": str(folder),
        "environments_dir": str(folder),
    }
    (folder / "model-settings.json").write_text(json.dumps(model))
    (folder / "settings.json").write_text(json.dumps(server | quick))
    start = "from mlserver.cli import main; main()"
    return [str(made_once("mlserver", install) / "bin/python"), "-c", start, "start", str(folder)]


def loads(command: list[str], folder: Path, port: int, seconds: float) -> list[Load]:
    def under(connections: int) -> Load:
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{max(1, round(seconds))}s",
            "--timeout=60s",
            f"-s{folder}/script.lua",
        ]
        url = f"http://127.0.0.1:{port}/v2/models/model/infer"
        printed = subprocess.check_output(["wrk", *options, url, folder / "requests"])
        rate, p99, failures = map(float, printed.splitlines()[-1].split())
        if failures:
            raise RuntimeError(f"{failures:.0f} requests to {command} failed")
        return Load(rate, p99)

    with running(command, port):
        return list(map(under, (1, *CONNECTIONS)))[1:]


def as_request(inputs: Tensors) -> str:
    tensors = [
        {
            "name": name,
            "datatype": DATATYPES[array.dtype.name],
            "shape": array.shape,
            "data": array.ravel().tolist(),
        }
        for name, array in inputs.items()
    ]
    return json.dumps({"inputs": tensors})


def served_rate(settings: Settings) -> Iterator[Finding]:
    import planish

    minilm, policy = MODELS["minilm"], MODELS["policy-test"]
    # A sentence's vector is its first token's.
    output = planish.inspect(minilm.path()).outputs[0].name
    encoder = planish.parse(minilm.path()).select_outputs([output]).slice_output(output, 1, 0, 1)
    cases = [
        (
            "MiniLM on 8 to 64 tokens",
            encoder.serialize(),
            [minilm.inputs(tokens=n) for n in range(8, 65, 2)],
            2,
        ),
        ("policy test", policy.path().read_bytes(), [policy.inputs()], 10),
    ]
    for title, model, requests, target in cases:
        with tempfile.TemporaryDirectory() as name:
            folder, port = Path(name), free_port()
            (folder / "model.onnx").write_bytes(model)
            (folder / "requests").write_text("\n".join(map(as_request, requests)))
            (folder / "script.lua").write_text(WRK_SCRIPT)
            measure = partial(loads, folder=folder, port=port, seconds=settings.seconds)
            theirs = max(
                max(measure(mlserver_command(folder, port, workers))) for workers in (0, os.cpu_count() or 1)
            )
            serve = [
                sys.executable,
                "-m",
                "planish",
                "serve",
                str(folder / "model.onnx"),
                "--port",
                str(port),
            ]
            ours = max((load for load in measure(serve) if load.p99 <= theirs.p99), default=Load(0, 0))
        ratio = ours.rate / theirs.rate
        yield Finding(
            f"Served, {title}", f"{ratio:.2f}x; {ours} against {theirs}", f"{target}x", ratio >= target
        )
