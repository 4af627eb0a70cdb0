"""A run's own time, which stands still while a person is being asked."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from dagfuse.errors import RunError


class RunClock:
    def __init__(self, timeout_ms: int) -> None:
        self._timeout_ms = timeout_ms
        self._born = time.perf_counter()
        self._paused_for = 0.0
        self._paused_at: float | None = None
        self._timeout: asyncio.Timeout | None = None
        self.deadline = self.now() + timeout_ms / 1000

    def elapsed_ms(self) -> float:
        """As a wall clock counts it, pauses included."""
        return (time.perf_counter() - self._born) * 1000

    def now(self) -> float:
        return (self._paused_at or time.perf_counter()) - self._paused_for

    def seconds_left(self) -> float:
        return max(self.deadline - self.now(), 0)

    def timed_out(self, advice: str) -> RunError:
        return RunError("timeout", f"The run passed its time limit of {self._timeout_ms} ms. {advice}")

    @asynccontextmanager
    async def limit(self) -> AsyncIterator[None]:
        """The limit counts from here, so that waiting for a sandbox or a catalogue costs the program nothing."""
        self.deadline = self.now() + self._timeout_ms / 1000
        try:
            async with asyncio.timeout(self._timeout_ms / 1000) as self._timeout:
                yield
        except TimeoutError:
            raise self.timed_out(
                "Look for a loop that never ends or a slow tool. resume gives it that time again."
            ) from None
        finally:
            self._timeout = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._paused_at = time.perf_counter()
        self._reschedule(None)
        try:
            yield
        finally:
            self._paused_for += time.perf_counter() - self._paused_at
            self._paused_at = None
            self._reschedule(asyncio.get_running_loop().time() + self.seconds_left())

    def _reschedule(self, when: float | None) -> None:
        if self._timeout is not None and not self._timeout.expired():
            self._timeout.reschedule(when)
