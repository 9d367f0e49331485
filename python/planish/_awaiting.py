"""`run_async`: a run that Planish's own threads finish, as a coroutine."""

import asyncio
import atexit
import os
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from planish import _native

Outputs = dict[str, Any]

_pending: weakref.WeakSet[_native.PendingRun] = weakref.WeakSet()


def fulfil(future: Future[Outputs], result: Callable[[], Outputs]) -> None:
    try:
        future.set_result(result())
    except Exception as error:
        future.set_exception(error)


def awaitable(start: Callable[[Future[Outputs]], _native.PendingRun]) -> Coroutine[Any, Any, Outputs]:
    """The run starts at once. A bad input fails only when awaited, and so fails alone in a `gather`."""
    future: Future[Outputs] = Future()
    future.set_running_or_notify_cancel()
    try:
        pending = start(future)
    except Exception as error:
        future.set_exception(error)
        return _outputs(future, None)
    _pending.add(pending)
    return _outputs(future, pending)


async def _outputs(future: Future[Outputs], pending: _native.PendingRun | None) -> Outputs:
    try:
        return await asyncio.wrap_future(future)
    finally:
        if pending is not None:
            pending.cancel()


@atexit.register
def _stop_runs() -> None:
    """A thread that asked for the GIL while the interpreter was ending would take the process down."""
    for pending in list(_pending):
        pending.cancel()
    _native.await_runs()


os.register_at_fork(after_in_child=_native.forget_runs)
