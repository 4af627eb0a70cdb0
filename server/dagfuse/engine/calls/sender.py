"""One attempt's way to the upstreams: it reports progress, learns the shapes of results, and has writes take turns."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from dagfuse.engine.calls.restarts import RestartWatch
from dagfuse.engine.calls.result_shapes import ResultShapes
from dagfuse.upstream import AskForm, Target, ToolAnswer, Upstreams

Progress = Callable[[str], None]


class Sender:
    def __init__(
        self,
        upstreams: Upstreams,
        shapes: ResultShapes,
        restarts: RestartWatch,
        write_turns: Mapping[str, asyncio.Semaphore],
        on_progress: Callable[[], Progress | None],
        ask: AskForm,
    ) -> None:
        """`write_turns` bounds the writes in flight to each server."""
        self._upstreams = upstreams
        self._shapes = shapes
        self._restarts = restarts
        self._write_turns = write_turns
        self._on_progress = on_progress
        self._ask = ask
        self._count = 0
        self._overlapped_servers: set[str] = set()
        self.may_overlap = True

    def turn_to_write(self, target: Target) -> asyncio.Semaphore:
        return self._write_turns[target.tool.server]

    async def write(self, target: Target, args: dict[str, Any], on_sent: Callable[[], None]) -> ToolAnswer:
        return await self._call(target, args, on_sent)

    async def read(self, target: Target, args: dict[str, Any]) -> ToolAnswer:
        was_overlapping = self.may_overlap
        answer = await self._call(target, args)
        if answer.lost and was_overlapping and target.tool.server in self._overlapped_servers:
            # A read that the program has not made yet may have taken the server down.
            self.may_overlap = False
            return await self._call(target, args)
        return answer

    async def read_early(self, target: Target, args: dict[str, Any]) -> ToolAnswer:
        self._overlapped_servers.add(target.tool.server)
        return await self._call(target, args)

    async def _call(
        self, target: Target, args: dict[str, Any], on_sent: Callable[[], None] | None = None
    ) -> ToolAnswer:
        tool = target.tool.id
        answer = await self._upstreams.call(
            target, args, self._report_progress(tool), is_write=on_sent is not None, on_sent=on_sent, ask=self._ask
        )
        self._restarts.note_answer(target.tool.server, answer.session)
        if answer.outcome == "done" and target.form == "plain":
            self._shapes.note(tool, answer.value)
        return answer

    def _report_progress(self, tool: str) -> Callable[[float, float | None, str | None], None] | None:
        """Says which call is leaving, and gives the means to pass on what its server says."""
        self._count += 1
        if (report := self._on_progress()) is None:
            return None
        report(f"Call {self._count}: {tool}")

        def relay(done: float, total: float | None, message: str | None) -> None:
            if report := self._on_progress():
                amount = f"{done:g} of {total:g}" if total else f"{done:g}"
                report(f"{tool}: {message} ({amount})" if message else f"{tool}: {amount}")

        return relay
