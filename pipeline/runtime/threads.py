"""Doing several things at once: blocking work in threads, and the long-running jobs of an event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


def start_apart(work: Callable[[], T]) -> Future[T]:
    """Give `work` a thread of its own, which may be abandoned: it holds up neither a pool nor the exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


async def run_apart(work: Callable[[], T]) -> T:
    """`start_apart` for an event loop. It is for a call that may wait seconds on another process."""
    return await asyncio.wrap_future(start_apart(work))


async def run_in(threads: Executor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, work)


async def run_until_one_ends(
    *jobs: Coroutine[Any, Any, object], before_cancelling: Callable[[], Awaitable[None]] | None = None
) -> None:
    """Run the jobs together. When one ends, cancel the others, wait for them, and raise its error if any."""
    tasks = [asyncio.create_task(job) for job in jobs]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    if before_cancelling:
        await before_cancelling()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for task in done:
        task.result()
