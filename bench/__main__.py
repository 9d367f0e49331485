"""Times Planish beside its peers, and prints the results as Markdown.

Exits with 1 if Planish cannot run a model or gives a wrong answer. A missed target is only shown.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from bench import latency, machine
from bench.finding import Finding
from bench.report import Results, markdown
from bench.runtimes import PEERS, PLANISH, peer_versions
from bench.suite import GROUPS, MEAN_OF_NETWORKS
from bench.targets import TARGETS
from bench.zoo import ModelUnavailableError

PROGRAM = "python -m bench"
DEFAULT_SECONDS = 6.0
FLOPS_PER_MULTIPLY_ADD = 2

ROWS = {row.name: row for rows in GROUPS.values() for row in rows}
SELECTIONS = {
    **{group: [row.name for row in rows] for group, rows in GROUPS.items()},
    "other": list(TARGETS),
    **{name: [name] for name in (*ROWS, *TARGETS)},
}


def selection(text: str) -> list[str]:
    if text not in SELECTIONS:
        raise argparse.ArgumentTypeError(f"no {text!r}; choose from {', '.join(SELECTIONS)}")
    return SELECTIONS[text]


def peer_list(text: str) -> list[str]:
    if not set(text.split(",")) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PEERS)}")
    return [peer for peer in PEERS if peer in text.split(",")]


def thread_counts(text: str) -> list[int]:
    counts = sorted({int(part) for part in text.split(",")})
    if counts[0] < 1:
        raise argparse.ArgumentTypeError("a thread count is at least 1")
    return counts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", type=selection, metavar="NAME", help=f"default: all of {', '.join(SELECTIONS)}")
    add("--peers", type=peer_list, default=",".join(PEERS), help="default: %(default)s")
    add("--threads", type=thread_counts, default="1,2", help="default: %(default)s")
    add("--seconds", type=float, default=DEFAULT_SECONDS, help="of timing per row (default: %(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write the results here, for python -m bench.chart")
    return parser.parse_args()


def mean_of_networks(rows: list[latency.Latency]) -> Iterator[Finding]:
    """Only if they have all been timed."""
    names = {row.name for row in GROUPS["suite"] if not row.name.startswith("policy")}
    for threads in sorted({row.threads for row in rows}):
        ratios = [row.ratio for row in rows if row.name in names and row.threads == threads and row.ratio]
        if len(ratios) == len(names):
            mean = statistics.geometric_mean(ratios)
            what = f"Geometric mean of the suite's {len(names)} networks, threads: {threads}"
            yield Finding(what, f"{mean:.2f}x", f"{MEAN_OF_NETWORKS}x", mean >= MEAN_OF_NETWORKS)


def run(names: list[str], settings: latency.Settings, limits: machine.Limits) -> Results:
    peaks = limits.multiply_adds_per_second
    results = Results(
        command=f"{PROGRAM} {shlex.join(sys.argv[1:])}".strip(),
        cpu=machine.cpu_name(),
        peak_gflops={threads: FLOPS_PER_MULTIPLY_ADD * peak / 1e9 for threads, peak in peaks.items()},
        peers=peer_versions(settings.peers),
    )
    for position, name in enumerate(names, 1):
        print(f"[{position}/{len(names)}] {name}", file=sys.stderr)
        try:
            if name in ROWS:
                results.rows += latency.measure(ROWS[name], settings, limits)
            else:
                results.findings += TARGETS[name](settings)
        except ModelUnavailableError as reason:
            results.skipped.append(f"{name}: skipped; {reason}")
        except Exception as error:  # The other rows took minutes, and are still worth having.
            results.errors.append(f"{name}: failed with {error!r}")
    results.findings += mean_of_networks(results.rows)
    return results


def main() -> int:
    arguments = parse_arguments()
    names = list(dict.fromkeys(name for group in arguments.names for name in group)) or [*ROWS, *TARGETS]
    settings = latency.Settings(arguments.peers, arguments.threads, arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        results = run(names, settings, machine.Limits(Path(folder), settings.threads))
    print(markdown(results))
    if arguments.json:
        arguments.json.write_text(json.dumps(asdict(results), indent=1) + "\n")
    ours = [row.failures[PLANISH] for row in results.rows if PLANISH in row.failures]
    return 1 if results.errors or not all(failure.is_expected for failure in ours) else 0


if __name__ == "__main__":
    sys.exit(main())
