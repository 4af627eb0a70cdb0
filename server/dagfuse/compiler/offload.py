"""Keeps work on a large program off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

_SMALL_PROGRAM_CHARS = 4000
"""Up to here the work takes a few milliseconds, and is done in place."""

# One thread: more would compile no faster, and each would take turns from the event loop.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="dagfuse-compiler")

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


async def offload(code: str, work: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Gives `work(*arguments)`, whose time grows with the length of `code`."""
    if len(code) <= _SMALL_PROGRAM_CHARS:
        return work(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_WORKER, work, *arguments)
