"""Awaiting code that blocks."""

import asyncio
import concurrent.futures
import contextlib
import os
import queue
import threading
from collections.abc import Callable
from typing import TypeVar

from ._wire import Scope

_Result = TypeVar("_Result")
_IDLE_SECONDS = 30

# Not an executor: a command holds its thread for as long as it runs, so there can be no bound on them, and a program
# that ends must not wait for one.
_idle: list["queue.SimpleQueue[Callable[[], None]]"] = []
os.register_at_fork(after_in_child=_idle.clear)


def _work(jobs: "queue.SimpleQueue[Callable[[], None]]") -> None:
    while True:
        try:
            jobs.get(timeout=_IDLE_SECONDS)()
            _idle.append(jobs)
        except queue.Empty:
            with contextlib.suppress(ValueError):  # then it has been taken, and a job is on its way
                _idle.remove(jobs)
                return


def submit(job: Callable[[], None]) -> None:
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), name="warmcell", daemon=True).start()
    jobs.put(job)


async def in_thread(
    function: Callable[[], _Result], undo: Callable[[_Result], object] | None = None, scope: Scope | None = None
) -> _Result:
    """Cancelling it cancels the calls that the function makes. `undo` gets a result that came all the same."""
    calls = scope or Scope()
    future: concurrent.futures.Future[_Result] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def job() -> None:
        try:
            with calls:
                result = function()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def discard() -> None:
        with contextlib.suppress(Exception):
            assert undo
            undo(future.result())

    submit(job)
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        calls.cancel()
        if undo:
            submit(discard)
        raise
