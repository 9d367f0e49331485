"""Follows the Python and shell samples of one page, in order, in the current folder: `follow.py PAGE`."""

import ast
import asyncio
import shlex
import subprocess
import sys

import numpy as np
from samples import SAMPLES, can_run, commands_of

import planish


def given():
    """What the samples take for granted."""
    image = np.load("x.npy")
    return {
        "np": np,
        "planish": planish,
        "engine": planish.build("model.onnx"),
        "array": image,
        "inputs": {"x": image},
        "batches": [image, -image],
        "row": np.ones(4, np.float32),
        "tokens": [[[3]], [[1]]],
        "spectrogram": np.ones((1, 9, 32), np.float32),
        "plan_bytes": b"a plan",
    }


def follow_python(sample, names):
    placed = "\n" * (sample.line - 1) + sample.code
    code = compile(placed, sample.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if can_run(sample.code) and (awaited := eval(code, names)):
        asyncio.run(awaited)


def follow_shell(sample):
    subprocess.run(["bash", "-nc", sample.code], check=True)
    commands = commands_of(sample)
    subprocess.run(["bash", "-exc", "\n".join(filter(can_run, commands))], check=True)
    for line in commands:
        if line.startswith("planish ") and "--backend" in line and not can_run(line):
            done = subprocess.run([*shlex.split(line, comments=True), "--json"], capture_output=True)
            assert b'"backend_unavailable"' in done.stdout, done


if __name__ == "__main__":
    names = given()
    for sample in SAMPLES:
        if (sample.page, sample.language) == (sys.argv[1], "python"):
            follow_python(sample, names)
        elif (sample.page, sample.language) == (sys.argv[1], "sh"):
            follow_shell(sample)
