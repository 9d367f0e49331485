"""Times one row of the suite on every runtime."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from bench import timing
from bench.agreement import amplified_disagreements, disagreements, quantized_disagreements
from bench.machine import Limits
from bench.reference import Reference, run_in_double, run_quantized_reference, run_reference
from bench.runtimes import LOADERS, PLANISH, SINGLE_THREADED, WITH_BF16
from bench.suite import Row
from bench.workload import Runner, Workload
from bench.zoo import Model, Tensors

# Four units in the last place.
BF16_TOLERANCE = 2**-5
# Without VNNI the peers' fastest kernels saturate. Their users get those kernels, so those times count.
SATURATION_SLACK = 3


@dataclass(frozen=True)
class Settings:
    peers: list[str]
    threads: list[int]
    seconds: float


@dataclass(frozen=True)
class Failure:
    """Why a runtime's time does not count in a row."""

    summary: str
    detail: str
    is_expected: bool = False


@dataclass(frozen=True)
class Latency:
    name: str
    title: str
    threads: int
    seconds: dict[str, float]  # By runtime.
    failures: dict[str, Failure]
    uncounted_seconds: dict[str, float]  # Of those that ran, but disagree.
    ratio: float | None
    target: float
    floor_seconds: float


def contenders(settings: Settings) -> Iterator[tuple[str, int]]:
    """A peer is always tried on one thread too, since more can slow it down."""
    for threads in sorted({1, *settings.threads}):
        if threads in settings.threads:
            yield PLANISH, threads
        yield from ((peer, threads) for peer in settings.peers if threads == 1 or peer not in SINGLE_THREADED)


def errors_in(
    outputs: Tensors, runtime: str, workload: Workload, reference: Reference, model: Model
) -> list[str]:
    if reference.original_outputs is not None:
        slack = 1 if runtime == PLANISH else SATURATION_SLACK
        return quantized_disagreements(outputs, reference.outputs, reference.original_outputs, slack)
    tolerance = BF16_TOLERANCE if workload.precision == "bf16" else model.tolerance
    if reference.exact_outputs is not None:
        return amplified_disagreements(outputs, reference.outputs, reference.exact_outputs, tolerance)
    return disagreements(outputs, reference.outputs, tolerance)


def load_checked(
    runtime: str, threads: int, workload: Workload, reference: Reference, model: Model
) -> tuple[Runner | None, Failure | None]:
    if workload.precision == "bf16" and runtime not in WITH_BF16:
        return None, Failure("cannot run", "it has no bf16 setting", is_expected=True)
    try:
        runner = LOADERS[runtime](workload, threads)
        outputs = workload.play(runner)
    except Exception as error:  # Each runtime has its own types, and no refusal should end the run.
        return None, Failure("cannot run", " ".join(str(error).split()))
    if wrong := errors_in(outputs, runtime, workload, reference, model):
        return runner, Failure("disagrees", wrong[0])
    return runner, None


def best_times(times: dict[tuple[str, int], float], threads: int) -> dict[str, float]:
    """Planish's time on exactly that many threads, and each peer's best on up to that many."""
    best: dict[str, float] = {}
    for (runtime, used), seconds in times.items():
        if used == threads or (used < threads and runtime != PLANISH):
            best[runtime] = min(seconds, best.get(runtime, seconds))
    return best


def ratio_to_fastest_peer(seconds: dict[str, float]) -> float | None:
    peers = [time for runtime, time in seconds.items() if runtime != PLANISH]
    return min(peers) / seconds[PLANISH] if peers and PLANISH in seconds else None


def measure(row: Row, settings: Settings, limits: Limits) -> Iterator[Latency]:
    """One result for each thread count, all from the same rounds."""
    settings = replace(
        settings, peers=[peer for peer in settings.peers if not row.peers or peer in row.peers]
    )
    workload = row.workload()
    original = row.model.original
    reference = run_quantized_reference(workload, original.path()) if original else run_reference(workload)
    if row.model.amplifies_rounding:
        reference = replace(reference, exact_outputs=run_in_double(workload))
    loaded = {key: load_checked(*key, workload, reference, row.model) for key in contenders(settings)}
    samplers = {
        key: partial(timing.seconds_per_call, workload, runner)
        for key, (runner, _) in loaded.items()
        if runner
    }
    times = timing.alternate(samplers, settings.seconds)
    for threads in settings.threads:
        seconds = best_times({key: time for key, time in times.items() if not loaded[key][1]}, threads)
        uncounted = best_times({key: time for key, time in times.items() if loaded[key][1]}, threads)
        failures = {
            runtime: failure
            for (runtime, _), (_, failure) in loaded.items()
            if failure and runtime not in seconds
        }
        ratio = ratio_to_fastest_peer(seconds)
        floor = limits.floor(reference, threads)
        yield Latency(row.name, row.title, threads, seconds, failures, uncounted, ratio, row.target, floor)
