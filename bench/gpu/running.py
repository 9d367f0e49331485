"""Runs each check in a process of its own, since one bad access on a GPU spoils every later call."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench.gpu import FAILED, PASSED, ROW_MARK, SKIPPED

Row = tuple[str, ...]


@dataclass(frozen=True)
class Check:
    name: str
    command: list[str]
    seconds: float
    environment: dict[str, str] = field(default_factory=dict)
    # Later checks need what it makes, so it runs whichever are chosen.
    is_needed: bool = False
    # Words in its output that say that it cannot run on this machine.
    excuse: str = ""


@dataclass(frozen=True)
class Stage:
    checks: list[Check]
    # Timings need the GPU to themselves.
    is_serial: bool = False


def finish(check: Check, seconds: float) -> tuple[str, str]:
    """Its output, and what went wrong if anything did."""
    try:
        process = subprocess.Popen(
            check.command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | check.environment,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return str(error), "cannot start"
    with process:
        try:
            output = process.communicate(timeout=seconds)[0]
            return output, f"exit status {process.returncode}" if process.returncode else ""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return process.communicate()[0], "out of time"


class Run:
    def __init__(self, logs: Path, seconds: float, only: str = "") -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs = logs
        self.only = only
        self.start = time.monotonic()
        self.end = self.start + seconds
        self.rows: list[Row] = []

    def rows_of(self, check: Check) -> list[Row]:
        """Those that the check reports, and one for how it ended unless they say it all."""
        left = self.end - time.monotonic()
        if left <= 0:
            return [(check.name, FAILED, "no time was left")]
        output, problem = finish(check, min(check.seconds, left))
        with (self.logs / "planish-gpu.log").open("a") as log:
            log.write(f"==== {check.name}\n{output}\n")
        print(f"{time.monotonic() - self.start:4.0f} s  {check.name}: {problem or 'done'}")
        if check.excuse and check.excuse in output:
            return [(check.name, SKIPPED, check.excuse)]
        lines = output.strip().splitlines()
        rows = [tuple(line.split("\t")[1:]) for line in lines if line.startswith(ROW_MARK)]
        last_line = (lines or [""])[-1][:100]
        if problem:
            return [*rows, (check.name, FAILED, f"{problem}: {last_line}")]
        return rows or [(check.name, PASSED, last_line)]

    def complete(self, stage: Stage) -> None:
        chosen = [check for check in stage.checks if check.is_needed or re.search(self.only, check.name)]
        with ThreadPoolExecutor(1 if stage.is_serial else os.cpu_count()) as pool:
            self.rows += [row for rows in pool.map(self.rows_of, chosen) for row in rows]
        # In case the run is cut short.
        (self.logs / "planish-gpu.txt").write_text(self.table() + "\n")

    def table(self) -> str:
        width = max((len(row[0]) for row in self.rows), default=0)
        return "\n".join(f"{check:{width}}  {outcome:7}  {detail}" for check, outcome, detail in self.rows)
