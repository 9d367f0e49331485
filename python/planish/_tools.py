"""Where the time of a run goes, and whether its answers are right."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from planish import _native
from planish._errors import Diagnostic, error
from planish._native import Context, Engine
from planish._options import count


@dataclass(frozen=True)
class SourceNode:
    """A node in the model's file."""

    index: int
    name: str
    op: str


@dataclass(frozen=True)
class ProfileStep:
    """One kernel's work for one or more nodes. In a loop's body the figures are sums over its turns."""

    # The operator after rewrites.
    op: str
    nodes: list[SourceNode]
    kernel: str
    # It has no fast kernel.
    is_reference: bool
    output_shapes: list[tuple[int, ...]]
    calls: int
    # Of the direct method; 0 where the kernel does not count them.
    flops: float
    # Read and written, weights included.
    bytes: float
    median_seconds: float
    fastest_seconds: float
    # "cpu" or "cuda".
    device: str


@dataclass(frozen=True)
class Profile:
    # In the order in which they run.
    steps: list[ProfileStep]
    runs: int
    # Of whole runs, which include the cost of timing each step.
    median_seconds: float
    fastest_seconds: float
    # The part of `median_seconds` that is in no step: control flow, binding, and handing values in and out.
    between_steps_seconds: float


@dataclass(frozen=True)
class OutputComparison:
    name: str
    # The largest, as a fraction of the size of the values around it.
    error: float
    # Where and how it differs; empty if it matches.
    mismatch: str
    # How many finite elements were compared. A match with none proves nothing, and is logged as a warning.
    compared: int


@dataclass(frozen=True)
class Fault:
    """What makes an engine go wrong."""

    # "pass", "lowering", "kernel", "runtime" or "engine".
    kind: str
    # Together they go wrong, and without the last they do not. Passes and switches are names for `disable`.
    culprits: list[str]
    # The first node whose result is wrong, and the fast kernels that do its work.
    node: Diagnostic | None
    kernels: list[str]


@dataclass(frozen=True)
class Verification:
    """True if all outputs match."""

    outputs: list[OutputComparison]
    fault: Fault | None

    def __bool__(self) -> bool:
        return self.fault is None


def profile(
    engine: Engine | Context,
    inputs: Mapping[str, Any],
    *,
    threads: int = 0,
    seconds: float = 1,
    runs: int = 0,
) -> Profile:
    """Runs once to warm up, and then times every step: for so many seconds, or exactly so many runs.

    Given a context, it uses that one's threads. Each run starts from its state, and leaves that as it was.
    """
    if isinstance(engine, Context) and threads != 0:
        raise error("invalid_option", "a context has its own number of threads")
    context = engine if isinstance(engine, Context) else engine.context(threads=count(threads, "threads"))
    return _native.profile(context, inputs, float(seconds), count(runs, "runs"))


def verify(
    engine: Engine,
    inputs: Mapping[str, Any],
    *,
    tolerance: float | None = None,
    threads: int = 0,
    seed: int = 0,
) -> Verification:
    """Compares the engine with the reference kernels, and if they differ, finds out why.

    tolerance: the largest error allowed in a float, as a fraction of the size of the values around it.
    seed: for random operators, which draw the same numbers on both sides.
    """
    return _native.verify(engine, inputs, tolerance, count(threads, "threads"), count(seed, "the seed"))
