"""A task group for the background work of an object that is opened and closed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """Leaving cancels its tasks, waits for them, and raises what one of them raised.

    The group lives in a task of its own. So it may be left in another task than entered it, as test fixtures do, and
    the body's exceptions pass through unwrapped.
    """
    opened: asyncio.Future[TaskGroup] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with anyio.create_task_group() as group:
            opened.set_result(group)
            await anyio.sleep_forever()

    holder = asyncio.create_task(hold())
    try:
        yield await asyncio.shield(opened)
    finally:
        opened.result().cancel_scope.cancel()
        await holder
