"""`planish serve` on a free port of the loopback device."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from support.command import COMMAND
from support.models import from_text

DATATYPES = {
    "BOOL": "bool", "UINT8": "uint8", "UINT16": "uint16", "UINT32": "uint32", "UINT64": "uint64",
    "INT8": "int8", "INT16": "int16", "INT32": "int32", "INT64": "int64",
    "FP16": "float16", "BF16": "bfloat16", "FP32": "float", "FP64": "double", "BYTES": "string",
}  # fmt: skip


def echo_model():
    """It has an input for each datatype, under its name, and gives each back as `NAME.out`."""
    inputs = ", ".join(f"{kind}[n] {name}" for name, kind in DATATYPES.items())
    outputs = ", ".join(f'{kind}[n] "{name}.out"' for name, kind in DATATYPES.items())
    body = "  ".join(f'"{name}.out" = Identity({name})' for name in DATATYPES)
    return from_text(f"g ({inputs}) => ({outputs}) {{ {body} }}")


def gain_model(gain):
    return from_text(
        "g (float[n,2] x) => (y, z) { y = Mul(x, gain)  z = Neg(x) }", {"gain": np.float32(gain)}
    )


def put(path, content):
    """Replaces the file at a stroke."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    os.replace(draft, path)
    return path


def eventually(condition):
    __tracebackhide__ = True
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        found = eventually(
            lambda: re.search(r"listening on http://127.0.0.1:(\d+)", self.log) or process.poll()
        )
        assert process.poll() is None, self.log
        self.port = int(found[1])

    @property
    def log(self):
        return self._log.read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def ask(self, path, body=None, headers=None, method=None):
        """The response, with its content as `data`."""
        with closing(self.connect()) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method or ("GET" if body is None else "POST"), path, content, headers or {})
            response = connection.getresponse()
            response.data = response.read()
        return response

    def json(self, path, body=None, status=200, **options):
        __tracebackhide__ = True
        response = self.ask(path, body, **options)
        assert response.status == status, response.data
        return json.loads(response.data)

    def metric(self, name, label=""):
        lines = self.ask("/metrics").data.decode().splitlines()
        return sum(
            int(line.split()[-1])
            for line in lines
            if line.startswith(f"nv_inference_{name}{{") and label in line
        )

    def memory(self, kind="VmRSS"):
        return 1024 * int(
            re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]
        )


@contextmanager
def serving(*arguments):
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([COMMAND, "serve", "--port", "0", *map(str, arguments)], stderr=log)
        try:
            server = Server(process, Path(log.name))
            yield server
            process.terminate()
            assert process.wait(30) == 0, server.log
        finally:
            process.kill()
