"""The Rust crate beside C++, and the Windows build under Wine beside the Linux one: `make bench-ports`.

Each pair of programs takes turns, and a figure is the median of the ratios of neighbouring turns.
"""

import json
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.units import duration
from bench.zoo import MODELS, policies

BUILD = Path(__file__).parents[1] / "build"
# Fewer leave the ratios on two threads uncertain by more than their target allows.
TURNS = 45
AGENTS = (1, 64)
DIMS = {
    "resnet50": ("batch=1", "height=224", "width=224"),
    "mobilenetv2": ("batch=1",),
    "minilm": ("batch_size=1", "sequence_length=128"),
}

Timer = Callable[[], list[float]]


def compare(labels: list[str], usual: Timer, port: Timer) -> None:
    turns = [(usual(), port()) for _ in range(TURNS)]
    for i, label in enumerate(labels):
        time = statistics.median(first[i] for first, _ in turns)
        ratio = statistics.median(second[i] / first[i] for first, second in turns)
        print(f"| {label} | {duration(time)} | {ratio:.2f} |", flush=True)


def agent_times(program: Path, model: Path) -> list[float]:
    lines = subprocess.check_output([program, model, *map(str, AGENTS)], text=True).splitlines()
    return [float(seconds) for line in lines for seconds in line.split()[:2]]


def latency(command: list[str | Path], name: str, threads: int) -> list[float]:
    options = [f"--threads={threads}", "--seconds=0.25", *(f"--dim={dim}" for dim in DIMS[name])]
    report = subprocess.check_output([*command, "bench", MODELS[name].path(), "--json", "--quiet", *options])
    return [json.loads(report)["results"][0]["latency_seconds"]["p50"]]


def main() -> None:
    print("| Call | C++ | Rust's time over it |\n|---|---|---|")
    for model in policies.MODELS:
        compare(
            [f"{model.name}, {agents} agents, {way}" for agents in AGENTS for way in ("context", "inferer")],
            partial(agent_times, BUILD / "dev/bench/agents_cost", model.path()),
            partial(agent_times, BUILD / "rust/release/examples/agents_cost", model.path()),
        )
    print("\n| Model | Linux | Windows's time over it |\n|---|---|---|")
    for name in DIMS:
        for threads in (1, 2):
            compare(
                [f"{name}, threads: {threads}"],
                partial(latency, [BUILD / "dev/planish"], name, threads),
                partial(latency, ["wine", BUILD / "windows/planish.exe"], name, threads),
            )


if __name__ == "__main__":
    main()
