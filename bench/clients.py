"""Packages that call onnxruntime, as they are and under `python -m planish.ort`."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import client_programs
from bench.finding import Finding
from bench.latency import Settings
from bench.units import duration
from bench.zoo.language import packages_for

TURNS = 2


def run_client(name: str, on_planish: bool) -> tuple[Any, float]:
    """Its result, and the seconds of one call. A model that goes back to onnxruntime is an error."""
    import planish

    folders = (packages_for("optimum" if name == "optimum" else "clients"), Path(planish.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    launcher = ["-m", "planish.ort"] if on_planish else []
    with tempfile.NamedTemporaryFile() as file:
        command = [sys.executable, *launcher, client_programs.__file__, name, file.name]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode != 0 or "runs on onnxruntime" in done.stderr:
            raise RuntimeError(done.stderr)
        result, seconds = pickle.load(file)
    return result, seconds


def client_speed(settings: Settings) -> Iterator[Finding]:
    for name in client_programs.PROGRAMS:
        turns = [[run_client(name, on_planish)[1] for on_planish in (False, True)] for _ in range(TURNS)]
        before, after = map(min, zip(*turns, strict=True))
        measured = f"{before / after:.2f}x; {duration(after)} against {duration(before)}"
        yield Finding(f"{name} on planish.ort", measured, "1x", after <= before)
