"""What can be done with dagfuse. The MCP server, the command line and the dashboard are faces on this one object."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import anyio

from dagfuse.engine import Engine, Listener, Services
from dagfuse.errors import DagfuseError, RunError
from dagfuse.models.approval import Answer, Asker, Question
from dagfuse.models.base import Strategy
from dagfuse.models.capability import Capability
from dagfuse.models.discovery import Discovery
from dagfuse.models.reply import Reply, ResultPage
from dagfuse.models.trace import Trace, TraceStatus, TraceSummary
from dagfuse.store import TraceFilter
from dagfuse.upstream import Tool
from dagfuse.upstream.schema.signatures import signature

if TYPE_CHECKING:
    from dagfuse.learning import Finder, LearnReport

Progress = Callable[[str], None]

_DEFAULT_TRACES = 20


class Dagfuse:
    def __init__(self, services: Services, approve: Asker | None) -> None:
        self.config = services.config
        self.policy = services.policy
        self.store = services.store
        self.upstreams = services.upstreams
        self._shapes = services.shapes
        self._approve = approve
        self._engine = Engine(services, self._note_trace)
        self._finder: asyncio.Task[Finder] | None = None
        self._closing = AsyncExitStack()
        self._report_spans = _span_reporter() if self.config.tracing.open_telemetry else None

    async def execute(
        self,
        code: str,
        *,
        intent: str | None = None,
        args: Any = None,
        strategy: Strategy | None = None,
        dry_run: bool = False,
        timeout_ms: int | None = None,
        approve: Asker | None = None,
        on_progress: Progress | None = None,
        reply_within_ms: int | None = None,
        on_cancelled: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """Runs a program. Its failure is in the reply, not raised. Cancelling the await cancels the run."""
        if strategy not in (None, *get_args(Strategy)):
            raise DagfuseError(f"strategy is one of {', '.join(get_args(Strategy))}, not {strategy!r}.")
        if dry_run:
            return await self._engine.dry_run(code, strategy)
        listener = Listener(approve or self._approve, on_progress, reply_within_ms, on_cancelled)
        return await self._engine.execute(code, intent, args, strategy, timeout_ms, listener)

    async def resume(
        self,
        trace_id: str,
        code: str | None = None,
        *,
        approve: Asker | None = None,
        on_progress: Progress | None = None,
        reply_within_ms: int | None = None,
        on_cancelled: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """Goes on with a run, as `code` if that is given. Calls that finished are not sent again."""
        listener = Listener(approve or self._approve, on_progress, reply_within_ms, on_cancelled)
        return await self._engine.resume(trace_id, code, listener)

    async def config_file_of(self, trace_id: str) -> Path | None:
        """That a run which can be resumed began with, if it was a file."""
        file = await self._engine.stored.config_file(trace_id)
        return Path(file) if file else None

    async def trace(self, trace_id: str) -> Trace:
        return await self._engine.stored.trace(trace_id)

    async def traces(
        self, *, tool: str | None = None, status: TraceStatus | None = None, limit: int | None = None
    ) -> list[TraceSummary]:
        return await self.store.traces.list(TraceFilter(tool=tool, status=status, limit=limit or _DEFAULT_TRACES))

    async def result_page(self, trace_id: str, offset: int = 0) -> ResultPage:
        return await self._engine.stored.result_page(trace_id, offset)

    async def waiting(self, trace_id: str | None = None) -> list[Question]:
        return await self.store.approvals.waiting(trace_id)

    async def answer(self, trace_id: str, answer: Answer | bool, question_id: str | None = None) -> Question:
        """Records a person's answer to a waiting run, which `resume` then acts on."""
        return await self._engine.stored.answer(trace_id, Answer.of(answer), question_id)

    async def discover(
        self, query: str | None = None, server: str | None = None, limit: int | None = None
    ) -> Discovery:
        finder, _ = await asyncio.gather(asyncio.shield(self._start_finder()), self._shapes.refresh())
        return await finder.discover(query, server, limit)

    async def learn(self, on_progress: Callable[..., None] | None = None) -> "LearnReport":
        return await (await asyncio.shield(self._start_finder())).learn(on_progress)

    async def rename_capability(self, name: str, new_name: str) -> Capability:
        """Refuses a name that a program would take for a tool's."""
        saved = await self.store.capabilities.get(name)
        path = new_name.split(":") if ":" in new_name or saved is None else [saved.namespace, new_name]
        if len(path) == 2 and self.upstreams.has_server(path[0]):
            with suppress(RunError):
                tool = (await self.upstreams.resolve(path)).tool
                raise DagfuseError(f"mcp.{'.'.join(path)} calls the tool {tool.id}. Choose another name.")
        return await self.store.capabilities.rename(name, new_name)

    async def import_capability(self, capability: Capability) -> bool:
        """False if that program is saved already."""
        self._engine.saver.verify(capability)
        return await self.store.capabilities.put(capability)

    def signature(self, tool: Tool) -> str:
        return signature(tool, self._shapes.get(tool.id))

    async def close(self) -> None:
        await self._engine.close()
        if self._finder is not None:
            await asyncio.wait([self._finder])
        await self._closing.aclose()

    def _note_trace(self, trace: Trace) -> None:
        if self._report_spans:
            self._report_spans(trace)
        if trace.success and trace.intent and self.config.learning.enabled:
            self._start_finder().add_done_callback(lambda finder: finder.result().note_success())

    def _start_finder(self) -> "asyncio.Task[Finder]":
        self._finder = self._finder or asyncio.create_task(self._open_finder())
        return self._finder

    async def _open_finder(self) -> "Finder":
        await asyncio.to_thread(import_module, "dagfuse.learning")  # numpy is slow to load, and runs must go on
        from dagfuse.learning import Finder

        async def own_tasks() -> None:
            async with tasks:
                entered.set()
                await anyio.sleep_forever()

        # A task of its own holds the group, since dagfuse may be closed by another task than this.
        tasks, entered = anyio.create_task_group(), asyncio.Event()
        owner = asyncio.create_task(own_tasks())
        self._closing.push_async_callback(asyncio.wait, [owner])
        self._closing.callback(owner.cancel)
        await entered.wait()
        return Finder(
            self.config,
            self.upstreams,
            self.store,
            tasks,
            visible=lambda tool: not self.policy.is_denied(tool),
            read_only=self.policy.is_read_only,
            shape=self._shapes.get,
        )


def _span_reporter() -> Callable[[Trace], None]:
    from dagfuse.engine.telemetry import Telemetry

    return Telemetry().report
