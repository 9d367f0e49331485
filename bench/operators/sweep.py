"""Times the rows on one thread, and judges them against the targets."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench import runtimes, timing
from bench.agreement import relative_error
from bench.finding import Finding
from bench.operators import ROWS
from bench.operators.row import Row
from bench.units import duration
from bench.zoo import Tensors

MAX_TIME_RATIO = 1.5
MIN_MEAN_SPEED = 1.3
SECONDS_PER_ROW = 0.15
TOLERANCES = {np.dtype(np.float16): 1e-2}
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    # None where ONNX Runtime has no kernel for the row's types.
    peer_seconds: float | None

    @property
    def ratio(self) -> float | None:
        """Planish's time over ONNX Runtime's."""
        return self.seconds / self.peer_seconds if self.peer_seconds else None


def agrees(ours: Any, theirs: Any) -> bool:
    if ours.dtype in (np.uint8, np.int8) and ours.shape == theirs.shape:
        # One rounding may go the other way.
        return bool(np.abs(ours.astype(int) - theirs).max() <= 1)
    return relative_error(ours, theirs) <= TOLERANCES.get(ours.dtype, TOLERANCE)


def measure(row: Row, growth: int = 1) -> Timing:
    """The least of alternating runs, since a busy host only ever adds time."""
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

    import planish

    model, feeds = row.build(growth)
    runs: list[Callable[[Tensors], Tensors]] = [planish.build(model).context(threads=1).run]
    with contextlib.suppress(NoKernel):
        runs.append(
            runtimes.onnxruntime_call(
                runtimes.onnxruntime_session(model, runtimes.onnxruntime_options(threads=1))
            )
        )
    ours, *theirs = (next(iter(run(feeds).values())) for run in runs)
    if theirs and not row.differs and not agrees(ours, theirs[0]):
        raise ValueError(f"{row.name} disagrees with ONNX Runtime")
    del ours, theirs
    rounds: list[list[float]] = []
    end = time.perf_counter() + SECONDS_PER_ROW
    while len(rounds) < timing.MIN_ROUNDS or time.perf_counter() < end:
        rounds.append([timing.elapsed(partial(run, feeds)) for run in runs])
    least, *peer = map(min, zip(*rounds, strict=True))
    return Timing(row.name, least, peer[0] if peer else None)


def findings(timings: list[Timing], title: str) -> Iterator[Finding]:
    ratios = {each: each.ratio for each in timings if each.ratio}
    speed = 1 / statistics.geometric_mean(ratios.values())
    yield Finding(
        f"{title}, geometric mean of {len(ratios)} rows",
        f"{speed:.2f}x ONNX Runtime's speed",
        f"at least {MIN_MEAN_SPEED}x",
        speed >= MIN_MEAN_SPEED,
    )
    for each, ratio in ratios.items():
        if ratio > MAX_TIME_RATIO:
            yield Finding(
                f"{title}: {each.name}",
                f"{duration(each.seconds)}; {ratio:.1f}x ONNX Runtime's time",
                f"at most {MAX_TIME_RATIO}x",
                False,
            )


def operator_sweep(settings: object) -> Iterator[Finding]:
    return findings([measure(row) for row in ROWS], "Single operators")
