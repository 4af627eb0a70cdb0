"""Sends a run's calls upstream: in the order that they were made, and no write before it is journalled."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

from dagfuse.engine.clock import RunClock
from dagfuse.engine.journal import Journal
from dagfuse.engine.ledger import Ledger
from dagfuse.engine.records import Record
from dagfuse.engine.services import Services
from dagfuse.errors import StorageError
from dagfuse.upstream import Target

Progress = Callable[[str], None]


class Dispatcher:
    def __init__(
        self,
        services: Services,
        journal: Journal,
        ledger: Ledger,
        clock: RunClock,
        on_progress: Callable[[], Progress | None],
    ) -> None:
        self._services = services
        self._journal = journal
        self._ledger = ledger
        self._clock = clock
        self._on_progress = on_progress
        self._under_way: dict[asyncio.Task[Record], Record] = {}
        # Done once the latest call has left. A call that could overtake it waits for that.
        self._last_left: asyncio.Future[None] | None = None

    @property
    def is_idle(self) -> bool:
        return not self._under_way

    def send(self, record: Record, target: Target) -> asyncio.Task[Record]:
        before = None if self._last_left is None or _has_left(self._last_left) else self._last_left
        if record.kind == "read" and before is None:
            return self.start(record, self.read(record, target))
        left = self._last_left = asyncio.get_running_loop().create_future()
        task = self.start(record, self._send_in_turn(record, target, before, left))
        task.add_done_callback(lambda _: left.cancel())  # what follows a call that never left must not leave
        return task

    async def read(self, record: Record, target: Target) -> Record:
        return await self._journal_read(await self._call(record, target))

    def send_early(self, record: Record, target: Target) -> asyncio.Task[Record]:
        """Not journalled: a later attempt could not tell whether the answer was still fresh."""
        return self.start(record, self._call(record, target))

    def adopt(self, record: Record, early: asyncio.Task[Record]) -> asyncio.Task[Record]:
        async def journalled() -> Record:
            return await self._journal_read(await early)

        return self.start(record, journalled())

    def start(self, record: Record, work: Coroutine[Any, Any, Record]) -> asyncio.Task[Record]:
        """Work that must not outlive the run."""
        task = asyncio.create_task(work)
        self._under_way[task] = record
        task.add_done_callback(self._forget)
        return task

    async def finish_writes(self, seconds: float) -> None:
        """Lets the writes that the program has made leave and finish, the queued ones too."""
        for task, record in self._under_way.items():
            if record.kind == "capability":
                task.cancel()
        await self._wait_for_writes(seconds)

    async def stop(self, grace_s: float = 0) -> None:
        """Nothing more leaves. A write in flight that does not finish within the grace is of unknown outcome."""
        for task, record in self._under_way.items():
            if record.kind != "write" or not record.sent:
                task.cancel()
        await self._wait_for_writes(grace_s)
        for task in self._under_way:
            task.cancel()
        if self._under_way:
            await asyncio.wait(list(self._under_way))

    async def _wait_for_writes(self, seconds: float) -> None:
        if seconds and (writes := [task for task, record in self._under_way.items() if record.kind == "write"]):
            await asyncio.wait(writes, timeout=seconds)

    async def _send_in_turn(
        self, record: Record, target: Target, before: asyncio.Future[None] | None, left: asyncio.Future[None]
    ) -> Record:
        if before is not None:
            await before
        if record.kind == "read":
            left.set_result(None)
            return await self.read(record, target)
        async with self._turn_to_write(target.tool.server):
            await self._journal_write(record)
            if not left.done():
                left.set_result(None)
            await self._call(record, target)
        self._journal.add_answer(record)
        self._journal.commit_soon()
        return record

    def _turn_to_write(self, server: str) -> contextlib.AbstractAsyncContextManager[None]:
        concurrent = self._services.config.mcp_servers[server].concurrent_writes
        return contextlib.nullcontext() if concurrent else self._services.write_turns[server]

    async def _journal_write(self, record: Record) -> None:
        record.start_ms = self._clock.elapsed_ms()
        self._journal.add_call(record)
        try:
            await self._journal.commit()
        except BaseException as error:
            # The commit may have gone through all the same, so the journal must learn that nothing was sent.
            record.fail("storage", "It was not sent.")
            self._journal.add_answer(record)
            if isinstance(error, StorageError):
                raise StorageError(f"{record.tool} was not sent, as it could not be journalled. {error}") from None
            raise

    async def _journal_read(self, record: Record) -> Record:
        self._journal.add_call(record)
        self._journal.add_answer(record)
        if self._journal.is_full:
            await self._journal.commit()
        return record

    async def _call(self, record: Record, target: Target) -> Record:
        record.sent, record.start_ms = True, self._clock.elapsed_ms()
        try:
            answer = await self._services.upstreams.call(target, record.args, self._report_progress(target.tool.id))
        finally:
            record.duration_ms = self._clock.elapsed_ms() - record.start_ms
        record.sent = answer.sent
        if answer.outcome != "done":
            record.fail("tool", answer.error or "The tool failed without a message.", answer.outcome)
            return record
        record.succeed(answer.json)
        self._ledger.note_answer(record, answer.value)
        if not target.raw:
            self._services.shapes.note(target.tool.id, answer.value)
        return record

    def _report_progress(self, tool: str) -> Callable[[float, float | None, str | None], None] | None:
        """Says which call is leaving, and gives the means to pass on what its server says."""
        if (report := self._on_progress()) is None:
            return None
        report(f"Call {len(self._ledger.records)}: {tool}")

        def relay(done: float, total: float | None, message: str | None) -> None:
            if report := self._on_progress():
                amount = f"{done:g} of {total:g}" if total else f"{done:g}"
                report(f"{tool}: {message} ({amount})" if message else f"{tool}: {amount}")

        return relay

    def _forget(self, task: asyncio.Task[Record]) -> None:
        del self._under_way[task]
        if not task.cancelled():
            task.exception()  # the run may have ended for another reason, and never look


def _has_left(left: asyncio.Future[None]) -> bool:
    return left.done() and not left.cancelled()
