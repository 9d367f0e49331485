"""Tests and times the CUDA backend, carries on past failures, and ends with one table."""

import argparse
import sys
from pathlib import Path

from bench.gpu import FAILED
from bench.gpu.checks import stages
from bench.gpu.running import Run

# The Python that the binding was compiled for.
PYTHON_VERSION = (3, 12)


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument(
        "--backend", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses it all on the emulated GPU"
    )
    parser.add_argument(
        "--small", action="store_true", help="small images, batches and BERT, for a rehearsal"
    )
    parser.add_argument(
        "--minutes", type=float, default=7.5, help="whatever is unfinished by then has failed"
    )
    parser.add_argument("--only", default="", metavar="PATTERN", help="just the checks whose names match")
    parser.add_argument("--logs", type=Path, default=".", help="the folder for planish-gpu.log")
    arguments = parser.parse_args()
    if sys.version_info[:2] != PYTHON_VERSION:
        parser.error(f"{sys.executable} is not Python 3.12; name one that is in PYTHON")
    run = Run(arguments.logs, 60 * arguments.minutes, arguments.only)
    for stage in stages(arguments.backend == "cuda", arguments.small):
        run.complete(stage)
    print("\n" + run.table())
    return int(not run.rows or any(outcome == FAILED for _, outcome, _ in run.rows))


if __name__ == "__main__":
    sys.exit(main())
