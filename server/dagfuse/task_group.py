"""A task group for an object that lives as long as a context does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """Leaving cancels the tasks and waits for them.

    A task of its own holds the group. So one task may enter this and another leave it, as test fixtures do, and an
    error in the body is not wrapped in an ExceptionGroup.
    """
    tasks, entered, left = anyio.create_task_group(), asyncio.Event(), asyncio.Event()

    async def hold() -> None:
        async with tasks:
            entered.set()
            await left.wait()
            tasks.cancel_scope.cancel()

    holder = asyncio.create_task(hold())
    try:
        await entered.wait()
        yield tasks
    finally:
        left.set()
        with anyio.CancelScope(shield=True):
            await asyncio.shield(holder)
