"""Many policies within the time that a frame can spare."""

import math
import threading
from collections.abc import Callable

from planish import _native
from planish._logging import logger
from planish._options import count
from planish.agents._inferers import Answers, Inferer, Row


class Outcomes(dict[int, Answers]):
    """The answers of each brain that ran, longest-waiting first."""

    def __init__(self) -> None:
        super().__init__()
        # Of each brain that failed. Its rows that have no answer are still queued.
        self.errors: dict[int, Exception] = {}


class Scheduler:
    """Holds inferers and their queued rows, for one caller at a time.

    threads: how many models run at once; 0 means the cores available.
    least_rows: a queue is not cut into parts smaller than this, so it bounds what a run can overspend by.
    clock: gives seconds since any fixed moment; by default, a steady clock.
    """

    def __init__(
        self, *, threads: int = 1, least_rows: int = 8, clock: Callable[[], float] | None = None
    ) -> None:
        self._native = _native.Scheduler(
            count(threads, "the number of threads"), count(least_rows, "least_rows", least=1), clock
        )
        # Results are copied out after the run has let go of the scheduler.
        self._reading = threading.RLock()

    def add(self, inferer: Inferer, capacity: int = 0) -> int:
        """Gives the number of the new brain. An inferer can be in one scheduler, once."""
        with self._reading:
            return self._native.add(inferer._native, count(capacity, "the capacity"))

    def remove(self, brain: int) -> None:
        """Drops its rows too."""
        with self._reading:
            self._native.remove(brain)

    def inferer(self, brain: int) -> Inferer:
        """Through it agents are begun and ended, and the model is swapped."""
        return Inferer(self._native.inferer(brain))

    def push(self, brain: int, agent: int, row: Row) -> None:
        """Copies the row. That of an agent who is still queued is replaced, and keeps its place."""
        self._native.push(brain, agent, row)

    def queued(self, brain: int) -> int:
        return self._native.queued(brain)

    def run(self) -> Outcomes:
        """Runs every queued row."""
        return self.run_for(math.inf)

    def run_for(self, seconds: float) -> Outcomes:
        """Runs the oldest rows of the longest-waiting model, and then whatever is expected to fit the time.

        A model that fails is logged and named in the result's `errors`; the others still run.
        """
        with self._reading:
            finished = self._native.run_for(seconds)
        outcomes = Outcomes()
        for brain, answers, raise_error in finished:
            if answers:
                outcomes[brain] = answers
            try:
                if raise_error is not None:
                    raise_error()
            except Exception as failure:
                logger.error("brain %d failed: %s", brain, failure)
                outcomes.errors[brain] = failure
        return outcomes
