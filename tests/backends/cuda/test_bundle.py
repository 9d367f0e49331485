"""The GPU bundle's script carries on past whatever a check does."""

import argparse
import sys

import pytest

from bench.gpu import FAILED, PASSED
from bench.gpu.__main__ import Run


def run_in(folder, minutes=1.0):
    return Run(argparse.Namespace(backend="cpu", small=True, minutes=minutes, logs=folder))


def test_a_program_that_cannot_start_is_a_failed_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [(_, outcome, detail)] = run_in(tmp_path).test_kernels()
    assert outcome == FAILED
    assert detail.startswith("cannot start")
    assert "planish_cuda_tests" in (tmp_path / "planish-gpu.log").read_text()


@pytest.mark.parametrize(
    ("program", "minutes", "outcome", "detail"),
    [
        ("print('first'); print('last')", 1, PASSED, "last"),
        ("raise SystemExit('why')", 1, FAILED, "exit status 1: why"),
        ("import time; time.sleep(600)", 0, FAILED, "out of time: "),
    ],
)
def test_a_check_ends_in_one_row(tmp_path, program, minutes, outcome, detail):
    finished = run_in(tmp_path, minutes).execute("check", [sys.executable, "-c", program])
    assert finished.row("check") == ("check", outcome, detail)
