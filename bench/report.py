"""The results of a run, and their form as Markdown."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from textwrap import shorten

from bench.finding import Finding
from bench.latency import Latency
from bench.runtimes import PLANISH, TITLES
from bench.units import duration

MAX_NOTE_LENGTH = 240


@dataclass
class Results:
    command: str
    cpu: str
    peak_gflops: dict[int, float]  # By thread count.
    peers: dict[str, str]  # The version of each.
    rows: list[Latency] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def verdict(met: bool) -> str:
    return "yes" if met else "no"


def time_cell(row: Latency, runtime: str) -> str:
    if runtime in row.seconds:
        return duration(row.seconds[runtime])
    if runtime not in row.failures:
        return "-"
    uncounted = row.uncounted_seconds.get(runtime)
    return row.failures[runtime].summary + (f" ({duration(uncounted)})" if uncounted else "")


def ratio_cell(row: Latency) -> str:
    if row.ratio is None:
        return "-"
    return f"{row.ratio:.2f}" + ("" if row.ratio >= row.target else "†")


def side_by_side(cells: Iterable[str]) -> str:
    """One figure for each number of threads, or a single one where they are all alike."""
    listed = list(cells)
    return listed[0] if len(set(listed)) == 1 else " / ".join(listed)


def latency_cells(rows: list[Latency], runtimes: list[str]) -> list[str]:
    times = [side_by_side(time_cell(row, name) for row in rows) for name in runtimes]
    floor = side_by_side(duration(row.floor_seconds) for row in rows)
    return [rows[0].title, *times, side_by_side(map(ratio_cell, rows)), f"{rows[0].target:.2f}", floor]


def latency_section(results: Results) -> str:
    runtimes = [PLANISH, *results.peers]
    header = ["Model", *(TITLES[name] for name in runtimes), "Ratio", "Target", "Floor"]
    names = dict.fromkeys(row.name for row in results.rows)
    rows = [latency_cells([row for row in results.rows if row.name == name], runtimes) for name in names]
    threads = side_by_side(map(str, results.peak_gflops))
    peaks = side_by_side(f"{peak:.0f}" for peak in results.peak_gflops.values())
    legend = f"Threads: {threads}. FMA peak: {peaks} GFLOP/s. † marks a ratio below its target."
    return f"{legend}\n\n{table(header, rows)}"


def findings_section(findings: list[Finding]) -> str:
    rows = [[each.what, each.measured, each.target, verdict(each.met)] for each in findings]
    return f"### Other targets\n\n{table(['What', 'Measured', 'Target', 'Met'], rows)}"


def failure_notes(rows: list[Latency]) -> list[str]:
    notes = [
        f"{row.name}: {TITLES[runtime]} {failure.summary}: {shorten(failure.detail, MAX_NOTE_LENGTH)}"
        for row in rows
        for runtime, failure in row.failures.items()
    ]
    return list(dict.fromkeys(notes))


def markdown(results: Results) -> str:
    versions = ", ".join(f"{TITLES[peer]} {version}" for peer, version in results.peers.items())
    sections = [f"{results.cpu}; {versions}. Ratio is the fastest peer's time over Planish's."]
    if results.rows:
        sections.append(latency_section(results))
    if results.findings:
        sections.append(findings_section(results.findings))
    if notes := failure_notes(results.rows) + results.skipped + results.errors:
        sections.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(sections)
