"""The GPU bundle's script carries on past whatever a check does."""

import sys

import pytest

from bench.gpu import FAILED, PASSED, ROW_MARK, SKIPPED
from bench.gpu.running import Check, Run, Stage


def python(program, name="check", seconds=60, **options):
    return Check(name, [sys.executable, "-u", "-c", program], seconds, **options)


def test_a_program_that_cannot_start_is_a_failed_row(tmp_path):
    [(_, outcome, detail)] = Run(tmp_path, 60).rows_of(Check("check", [str(tmp_path / "missing")], 60))
    assert outcome == FAILED
    assert detail.startswith("cannot start")
    assert "missing" in (tmp_path / "planish-gpu.log").read_text()


@pytest.mark.parametrize(
    ("check", "outcome", "detail"),
    [
        (python("print('first'); print('last')"), PASSED, "last"),
        (python("raise SystemExit('why')"), FAILED, "exit status 1: why"),
        (python("raise SystemExit('no such device')", excuse="no such"), SKIPPED, "no such"),
        (python("import time; time.sleep(600)", seconds=0), FAILED, "out of time: "),
    ],
)
def test_a_check_ends_in_one_row(tmp_path, check, outcome, detail):
    assert Run(tmp_path, 600).rows_of(check) == [("check", outcome, detail)]


def test_a_crash_keeps_its_rows_and_spares_the_next_check(tmp_path):
    run = Run(tmp_path, 600)
    row = f"{ROW_MARK}early\t{PASSED}\tfine"
    run.complete(Stage([python(f"import os; print({row!r}); os.abort()", "crash"), python("", "next")]))
    assert [row[:2] for row in run.rows] == [("early", PASSED), ("crash", FAILED), ("next", PASSED)]
    assert (tmp_path / "planish-gpu.txt").read_text().strip() == run.table().strip()


def test_a_pattern_chooses_checks_but_not_what_they_need(tmp_path):
    run = Run(tmp_path, 0, only="b")
    run.complete(Stage([python("", "a", is_needed=True), python("", "b"), python("", "c")]))
    assert run.rows == [(name, FAILED, "no time was left") for name in "ab"]
