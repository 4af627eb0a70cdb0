"""Owners for background tasks."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")

log = logging.getLogger(__name__)


def background_tasks() -> AbstractAsyncContextManager[TaskGroup]:
    """Leaving cancels its tasks, waits for them, and raises what one of them raised. The block's own errors pass."""
    return in_own_task(_cancelled_at_the_end())


@asynccontextmanager
async def _cancelled_at_the_end() -> AsyncIterator[TaskGroup]:
    async with anyio.create_task_group() as tasks:
        yield tasks
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def in_own_task(context: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Holds `context` in one task, as a task group must be held, while the caller may enter and leave in two.

    `context` is left as after success, whatever the block raises. If it fails sooner, the block goes on.
    """
    entered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
    leaving = asyncio.Event()

    async def hold() -> None:
        try:
            async with context as value:
                entered.set_result(value)
                await leaving.wait()
        except Exception:
            if entered.done() and not leaving.is_set():
                log.exception("Background work has stopped, through a fault in dagfuse")
            raise

    holder = asyncio.create_task(hold())
    try:
        await asyncio.wait([entered, holder], return_when=asyncio.FIRST_COMPLETED)
        if entered.done():
            yield entered.result()
    finally:
        leaving.set()
        with anyio.CancelScope(shield=True):
            await holder
