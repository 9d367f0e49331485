"""Tests and times the CUDA backend, carries on past failures, and ends with one table."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.gpu import FAILED, PASSED, ROW_MARK, SKIPPED

MODELS = ("resnet50", "mobilenetv2", "bert-base")
# Checks share the GPU, and must leave it to the timings by this part of the time.
CHECKING_SHARE = 0.6
KERNEL_TESTS = ["./planish_cuda_tests", "--gtest_brief=1"]
# The Python that the binding was compiled for.
PYTHON_VERSION = (3, 12)

Row = tuple[str, ...]


@dataclass
class Finished:
    """A command's output, and what went wrong if anything did."""

    output: str
    problem: str

    def row(self, check: str) -> Row:
        last_line = (self.output.strip().splitlines() or [""])[-1][:100]
        return (check, FAILED, f"{self.problem}: {last_line}") if self.problem else (check, PASSED, last_line)


def finish(command: list[str], environment: dict[str, str], seconds: float) -> Finished:
    try:
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Finished(str(error), "cannot start")
    with process:
        try:
            output = process.communicate(timeout=seconds)[0]
            return Finished(output, f"exit status {process.returncode}" if process.returncode else "")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Finished(process.communicate()[0], "out of time")


class Run:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.on_gpu = arguments.backend == "cuda"
        self.logs = Path(arguments.logs)
        self.logs.mkdir(parents=True, exist_ok=True)
        self.start = time.monotonic()

    def execute(self, name: str, command: list[str], share: float = CHECKING_SHARE) -> Finished:
        """Stops the command when `share` of the whole time has gone. Its output goes in the log."""
        seconds = self.start + share * 60 * self.arguments.minutes - time.monotonic()
        environment = os.environ | ({"PLANISH_TEST_GPU": "1"} if self.on_gpu else {})
        finished = finish(command, environment, max(seconds, 0))
        with (self.logs / "planish-gpu.log").open("a") as log:
            log.write(f"==== {name}\n{finished.output}\n")
        print(f"{time.monotonic() - self.start:4.0f} s  {name}: {finished.problem or 'done'}")
        return finished

    def test_kernels(self) -> list[Row]:
        finished = self.execute("kernels", [*KERNEL_TESTS, "--gtest_filter=CudaSteps.*:CudaDescriptors.*"])
        return [finished.row("kernels" if self.on_gpu else "kernel bodies, on the CPU")]

    def sanitize(self, tool: str, tests: str) -> list[Row]:
        check = f"kernels under {tool}"
        sanitizer = shutil.which("compute-sanitizer")
        if sanitizer is None or not self.on_gpu:
            return [(check, SKIPPED, "it needs compute-sanitizer and a GPU")]
        # The libraries probe for features by making calls that fail.
        options = ["--tool", tool, "--error-exitcode=1", "--report-api-errors=no"]
        finished = self.execute(check, [sanitizer, *options, *KERNEL_TESTS, f"--gtest_filter={tests}"])
        if "Device not supported" in finished.output:
            return [(check, SKIPPED, "compute-sanitizer refuses this device")]
        return [finished.row(check)]

    def script(self, module: str, *words: str, share: float = CHECKING_SHARE) -> list[Row]:
        name = " ".join((module, *words))
        settings = [self.arguments.backend, "small" if self.arguments.small else "full"]
        finished = self.execute(
            name, [sys.executable, "-u", "-m", f"bench.gpu.{module}", *settings, *words], share
        )
        lines = finished.output.splitlines()
        rows = [tuple(line.split("\t")[1:]) for line in lines if line.startswith(ROW_MARK)]
        return [*rows, finished.row(name)] if finished.problem else rows

    def rows(self) -> list[Row]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = [
                pool.submit(self.script, "module"),
                pool.submit(self.test_kernels),
                pool.submit(self.sanitize, "memcheck", "CudaSteps.*"),
                pool.submit(self.sanitize, "racecheck", "CudaSteps.Rows:CudaSteps.Attention"),
                pool.submit(self.script, "operators"),
                *(pool.submit(self.script, "models", "check", model) for model in MODELS),
            ]
        rows = [row for job in jobs for row in job.result()]
        for done, model in enumerate(MODELS, 1):
            rows += self.script(
                "models", "time", model, share=CHECKING_SHARE + (1 - CHECKING_SHARE) * done / len(MODELS)
            )
        return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument(
        "--backend", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the script without a GPU"
    )
    parser.add_argument(
        "--small", action="store_true", help="small images, batches and BERT, for a rehearsal"
    )
    parser.add_argument(
        "--minutes", type=float, default=7.5, help="whatever is unfinished by then has failed"
    )
    parser.add_argument("--logs", default=".", help="the folder for planish-gpu.log")
    arguments = parser.parse_args()
    if sys.version_info[:2] != PYTHON_VERSION:
        parser.error(f"{sys.executable} is not Python 3.12; name one that is in PYTHON")
    run = Run(arguments)
    rows = run.rows()
    width = max(len(row[0]) for row in rows)
    table = "\n".join(f"{check:{width}}  {outcome:7}  {detail}" for check, outcome, detail in rows)
    (run.logs / "planish-gpu.txt").write_text(table + "\n")
    print("\n" + table)
    return int(any(row[1] == FAILED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
