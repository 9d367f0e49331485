"""Prints the time of each single operator beside ONNX Runtime's, as Markdown."""

import argparse
import re

from bench.operators import ROWS
from bench.operators.sweep import findings, measure
from bench.report import findings_section, table
from bench.units import duration


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows' names")
    parser.add_argument("--growth", type=int, default=1, help="the factor by which the data is larger")
    arguments = parser.parse_args()
    timings = [measure(row, arguments.growth) for row in ROWS if re.search(arguments.pattern, row.name)]
    if not any(each.ratio for each in timings):
        parser.error("no row that ONNX Runtime can run has such a name")
    cells = [
        [each.name, duration(each.seconds), duration(each.peer_seconds), f"{each.ratio:.2f}"]
        if each.peer_seconds
        else [each.name, duration(each.seconds), "-", "-"]
        for each in timings
    ]
    print(
        table(["Row", "Planish", "ONNX Runtime", "Time ratio"], cells),
        findings_section(list(findings(timings, "Single operators"))),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
