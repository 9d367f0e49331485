"""Inferers, and what makes and feeds them."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planish import _logging, _native
from planish._entry import Source, build, load
from planish._errors import error
from planish._native import Engine, Network
from planish._options import count
from planish._types import TensorInfo
from planish._values import narrowed

Row = Mapping[str, ArrayLike]
Answers = dict[int, dict[str, NDArray[Any]]]
# A callable takes the agent and its step, and gives its row.
NoiseGenerator = np.random.Generator | Callable[[int, int], ArrayLike]


@dataclass(frozen=True)
class AgentState:
    """All that an inferer remembers of an agent. It can be pickled."""

    # How many of its rows have run.
    step: int
    # Under the names of the recurrent inputs.
    values: dict[str, NDArray[Any]]


class Inferer:
    """A model, a way of batching it, and what it remembers of agents. It has one caller at a time."""

    def __init__(self, native: _native.Inferer) -> None:
        self._native = native

    @property
    def inputs(self) -> list[TensorInfo]:
        """Those that are not hidden. Shapes are of one row."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[TensorInfo]:
        return self._native.outputs()

    @property
    def row_by_row_reason(self) -> str | None:
        """Why it runs one row at a time, whatever was asked for; None if it does not."""
        return self._native.row_by_row_reason() or None

    def split(self, rows: int) -> list[int]:
        """The sizes of the runs that make up a batch of this many rows."""
        return self._native.split(count(rows, "the number of rows"))

    def with_epsilon(
        self,
        name: str,
        *,
        seed: int = 0,
        constant: float | None = None,
        generator: NoiseGenerator | None = None,
    ) -> "Inferer":
        """A new inferer that hides this input and fills it.

        By default that is with standard normal noise, which depends only on the seed, the name, the agent and
        its step.
        """
        draw = None if generator is None else _drawing(generator, self.inputs[self._native.input_index(name)])
        if constant is not None:
            _float32(constant, "the constant")
        return Inferer(self._native.with_epsilon(name, count(seed, "the seed"), constant, draw))

    def with_state(self, pairs: Mapping[str, str] | None = None) -> "Inferer":
        """A new inferer that hides each input and the output that feeds it, and keeps them for each agent.

        Without `pairs` it takes those of `find_state`, and there must be some.
        """
        if pairs is None and not (pairs := self.find_state()):
            raise error("invalid_option", "no input and output are plainly a state; name the pairs")
        return Inferer(self._native.with_state(dict(pairs)))

    def find_state(self) -> dict[str, str]:
        """Pairs of one type and shape named "h.1" and "h", "h_in" and "h_out", or "h" and "next_h"."""
        return self._native.find_state()

    def begin_agent(self, agent: int) -> None:
        """Starts from step 0 and a state of zeros. With state, an agent's rows are refused until then."""
        self._native.begin_agent(agent)

    def end_agent(self, agent: int) -> None:
        """Forgets the agent, if it is known, and drops any rows of it that are queued."""
        self._native.end_agent(agent)

    def save_agent(self, agent: int) -> AgentState:
        return AgentState(*self._native.save_agent(agent))

    def restore_agent(self, agent: int, state: AgentState) -> None:
        """Also begins the agent."""
        self._native.restore_agent(agent, count(state.step, "the step"), state.values)

    def swap_model(self, model: "Source | Network | Engine | Builder") -> None:
        """Goes on with another model that has the same inputs and outputs. Agents and queued rows stay."""
        self._native.swap_model((model if isinstance(model, Builder) else builder(model))._native)

    def infer(self, rows: Mapping[int, Row]) -> Answers:
        """Runs a row for each agent, in the order given."""
        return self._native.infer(rows)


class Builder:
    """Makes inferers that share one copy of a model's weights, and give the same answers within rounding."""

    def __init__(self, native: _native.Builder) -> None:
        self._native = native

    def build_basic(self) -> Inferer:
        """One row at a time."""
        return self.build_fixed([])

    def build_fixed(self, sizes: Iterable[int]) -> Inferer:
        """These sizes and 1, prepared now. A batch is split, largest size first, and never padded."""
        return Inferer(self._native.build_fixed(_sizes(sizes)))

    def build_memoizing(self, preload: Iterable[int] = ()) -> Inferer:
        """Each batch in one run, whose size is prepared on first sight. The latest 32 are kept."""
        return Inferer(self._native.build_memoizing(_sizes(preload)))

    def build_dynamic(self) -> Inferer:
        """Any batch, with nothing left to prepare in a frame."""
        return Inferer(self._native.build_dynamic())


def builder(
    source: Source | Network | Engine, *, threads: int | None = None, seed: int | None = None
) -> Builder:
    """For a model whose every input has the batch on axis 0, and fixed sizes after it.

    `threads` and `seed` are those of `Engine.context`.
    """
    _logging.follow_level()
    if not isinstance(source, Engine):
        source = build(source) if isinstance(source, Network) else load(source)
    seed = None if seed is None else count(seed, "the seed")
    return Builder(_native.Builder(source, count(threads or 0, "the number of threads"), seed))


class Batcher:
    """Collects rows and runs them, in memory that it reuses."""

    def __init__(self, inferer: Inferer, capacity: int = 0) -> None:
        self._native = _native.Batcher(inferer._native, count(capacity, "the capacity"))
        # Results are copied out after the run has let go of the inferer.
        self._reading = threading.RLock()

    def __len__(self) -> int:
        return self._native.size()

    def push(self, agent: int, row: Row) -> None:
        """Copies the row. A bad one or a repeated agent raises, and leaves the batch as it was."""
        self._native.push(agent, row)

    def clear(self) -> None:
        self._native.clear()

    def execute(self) -> Answers:
        """Runs the batch and empties it; or raises, and keeps it."""
        with self._reading:
            return self._native.execute()


def _sizes(sizes: Iterable[int]) -> list[int]:
    return [count(size, "a batch size", least=1) for size in sizes]


def _float32(numbers: object, what: str) -> NDArray[np.float32]:
    try:
        return narrowed(np.asarray(numbers, np.float64), np.dtype(np.float32))
    except OverflowError as problem:
        raise error("invalid_input", f"{what} is out of range: {problem}") from problem


def _drawing(generator: NoiseGenerator, info: TensorInfo) -> Callable[[int, int], NDArray[np.float32]]:
    size = int(np.prod(np.array(info.shape, np.int64)))

    def draw(agent: int, step: int) -> NDArray[np.float32]:
        drawn = generator(agent, step) if callable(generator) else generator.standard_normal(size)
        row = np.array(_float32(drawn, "the generator's noise"), order="C")
        if row.size != size:
            raise error("invalid_input", f'the generator gave {row.size} values; "{info.name}" takes {size}')
        return row

    return draw
