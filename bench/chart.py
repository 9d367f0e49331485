"""Draws the ratios in a file from `python -m bench --json` as an SVG bar chart."""

import argparse
import json
import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bench.runtimes import TITLES
from bench.suite import GROUPS

WIDTH = 820
MARGIN = 16
PLOT_LEFT = 300
PLOT_WIDTH = 470
PLOT_TOP = 90
LINE_HEIGHT = 20
BAR_HEIGHT = 12
GAP = 8
LEGEND_STEP = 110
# Bars stop here, so that one very large ratio does not flatten the rest. Labels give the true figure.
MAX_AXIS_RATIO = 4
INK = "#24292f"
GRID = "#d0d7de"
BAR_COLOURS = ("#0b5cad", "#6fb1e8", "#2a9d8f", "#e9a23b")

Rows = list[dict[str, Any]]


class Canvas:
    def __init__(self, height: int) -> None:
        self.root = ElementTree.Element(
            "svg",
            {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "13"},
            width=str(WIDTH),
            viewBox=f"0 0 {WIDTH} {height}",
        )
        # An opaque background keeps the text legible on a dark page.
        self.box(0, 0, WIDTH, height, "white")

    def add(self, tag: str, **attributes: float | str) -> ElementTree.Element:
        written = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:g}"
            for name, value in attributes.items()
        }
        return ElementTree.SubElement(self.root, tag, written)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.add("rect", x=x, y=y, width=width, height=height, fill=colour)

    def text(self, x: float, middle: float, text: str, **style: float | str) -> None:
        self.add("text", x=x, y=middle, dy="0.35em", fill=INK, **style).text = text


def draw_heading(canvas: Canvas, results: dict[str, Any], colours: dict[int, str]) -> None:
    peers = ", ".join(f"{TITLES[peer]} {version}" for peer, version in results["peers"].items())
    title = "Planish's speed relative to the fastest peer (higher is better)"
    canvas.text(MARGIN, LINE_HEIGHT, title, font_weight="bold", font_size=15)
    canvas.text(MARGIN, 2 * LINE_HEIGHT, f"{results['cpu']}; {peers}")
    middle = PLOT_TOP - LINE_HEIGHT
    for index, (threads, colour) in enumerate(colours.items()):
        left = PLOT_LEFT + index * LEGEND_STEP
        canvas.box(left, middle - BAR_HEIGHT / 2, BAR_HEIGHT, BAR_HEIGHT, colour)
        canvas.text(left + BAR_HEIGHT + GAP, middle, "1 thread" if threads == 1 else f"{threads} threads")


def draw_axis(canvas: Canvas, limit: int, bottom: int) -> None:
    for ratio in range(limit + 1):
        x = PLOT_LEFT + PLOT_WIDTH * ratio / limit
        canvas.box(x, PLOT_TOP - GAP, 1, bottom - PLOT_TOP + GAP, INK if ratio == 1 else GRID)
        canvas.text(x, bottom + LINE_HEIGHT / 2, f"{ratio}x", text_anchor="middle")


def draw_model(canvas: Canvas, rows: Rows, top: int, limit: int, colours: dict[int, str]) -> None:
    canvas.text(PLOT_LEFT - GAP, top + len(rows) * BAR_HEIGHT / 2, rows[0]["title"], text_anchor="end")
    for index, row in enumerate(rows):
        y = top + index * BAR_HEIGHT
        length = PLOT_WIDTH * min((row["ratio"] or 0) / limit, 1)
        label = "no result" if row["ratio"] is None else f"{row['ratio']:.2f}"
        canvas.box(PLOT_LEFT, y, length, BAR_HEIGHT - 1, colours[row["threads"]])
        canvas.text(PLOT_LEFT + length + GAP / 2, y + BAR_HEIGHT / 2, label, font_size=11)


def draw(results: dict[str, Any]) -> str:
    rows: Rows = results["rows"]
    names = list(dict.fromkeys(row["name"] for row in rows))
    counts = sorted({row["threads"] for row in rows})
    colours = {threads: BAR_COLOURS[index % len(BAR_COLOURS)] for index, threads in enumerate(counts)}
    limit = min(math.ceil(max([1, *(row["ratio"] or 0 for row in rows)])), MAX_AXIS_RATIO)
    step = len(counts) * BAR_HEIGHT + GAP
    bottom = PLOT_TOP + len(names) * step

    canvas = Canvas(bottom + LINE_HEIGHT + MARGIN)
    draw_heading(canvas, results, colours)
    draw_axis(canvas, limit, bottom)
    for index, name in enumerate(names):
        bars = [row for row in rows if row["name"] == name]
        draw_model(canvas, bars, PLOT_TOP + index * step, limit, colours)
    ElementTree.indent(canvas.root)
    return ElementTree.tostring(canvas.root, encoding="unicode") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS.json")
    parser.add_argument("chart", type=Path, metavar="CHART.svg")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_bytes())
    # They would double the height of the chart.
    packaged = {row.name for row in GROUPS["packaged"]}
    results["rows"] = [row for row in results["rows"] if row["name"] not in packaged]
    arguments.chart.write_text(draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
