"""Runs of any engine that the caller does not wait for.

The threads are Python's own, so that callbacks and the interpreter's exit work as with any executor.
A context lets go of the GIL while it runs.
"""

import concurrent.futures
import copy
import queue
import threading
from collections.abc import Generator, Mapping
from typing import Any

from planish._errors import error
from planish._native import Context, Engine
from planish._options import count
from planish._values import as_dict


class Future(concurrent.futures.Future[dict[str, Any]]):
    """The outputs of a run. Call `result()`, or await it."""

    def __await__(self) -> Generator[Any, None, dict[str, Any]]:
        import asyncio  # It is slow to import, and whoever awaits already has.

        return asyncio.wrap_future(self).__await__()


class AsyncRunner:
    """A bounded queue served by several contexts, in order. Any thread may use it.

    contexts: how many runs are in progress at once.
    capacity: how many more may wait.
    threads, seed: those of `Engine.context`, for each context.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        contexts: int = 2,
        capacity: int = 64,
        threads: int = 1,
        seed: int | None = None,
    ) -> None:
        self._room = threading.Semaphore(count(capacity, "the capacity", least=1))
        self._idle: queue.SimpleQueue[Context] = queue.SimpleQueue()
        for _ in range(count(contexts, "the number of contexts", least=1)):
            self._idle.put(engine.context(threads=threads, seed=seed))
        self._executor = concurrent.futures.ThreadPoolExecutor(contexts, "planish")

    def submit(self, inputs: Mapping[str, Any]) -> Future:
        """Copies the inputs, and waits while the queue is full. What the run raises arrives by the future."""
        copied = copy.deepcopy(as_dict(inputs))
        self._room.acquire()
        return self._enqueue(copied)

    def try_submit(self, inputs: Mapping[str, Any]) -> Future | None:
        """The same, but gives None instead of waiting."""
        copied = copy.deepcopy(as_dict(inputs))
        return self._enqueue(copied) if self._room.acquire(blocking=False) else None

    def shutdown(self) -> None:
        """Takes no more runs, and returns once those that it has are done."""
        self._executor.shutdown()

    def __enter__(self) -> "AsyncRunner":
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def _enqueue(self, inputs: dict[str, Any]) -> Future:
        future = Future()
        try:
            self._executor.submit(self._run, inputs, future)
        except RuntimeError as refusal:
            self._room.release()
            raise error("cancelled", "the runner has been shut down") from refusal
        return future

    def _run(self, inputs: dict[str, Any], future: Future) -> None:
        self._room.release()
        if not future.set_running_or_notify_cancel():
            return
        context = self._idle.get()
        try:
            future.set_result(context.run(inputs))
        except Exception as failure:
            future.set_exception(failure)
        finally:
            self._idle.put(context)
