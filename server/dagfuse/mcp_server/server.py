"""The four tools, on the SDK's low-level server."""

import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsResult,
    PaginatedRequestParams,
)

from dagfuse.app import Dagfuse
from dagfuse.errors import DagfuseError, NotFoundError, RunError, StorageError
from dagfuse.mcp_server import asking
from dagfuse.mcp_server.arguments import DiscoverArguments, ExecuteArguments, ResumeArguments, TraceArguments
from dagfuse.mcp_server.asking import Context
from dagfuse.mcp_server.descriptions import INSTRUCTIONS, describe_tools
from dagfuse.mcp_server.progress import progress_reports
from dagfuse.mcp_server.results import (
    OUTPUT_CHARS,
    discovery_result,
    reply_result,
    room_on_request,
    tool_result,
    within_output_limit,
)
from dagfuse.models.approval import Answer
from dagfuse.models.reply import ErrorInfo, Reply

logger = logging.getLogger(__name__)

_NAME = "dagfuse"
_TIME_TO_ANSWER_S = 24 * 3600
_MOST_TRACES = 200
_WHO_SHOWS_TRACES = "`dagfuse traces` and the dashboard show"

DashboardUrl = Callable[[], Awaitable[str | None]]
"""Asked only when a reply needs the address, so that a dashboard can be started then."""


def create_server(fuse: Dagfuse, dashboard_url: DashboardUrl, state_key: bytes | None = None) -> Server[Any]:
    """Servers that share `state_key` take each other's `input_required` answers."""
    tools = _Tools(fuse, dashboard_url)
    server: Server[Any] = Server(
        _NAME,
        version=version(_NAME),
        instructions=INSTRUCTIONS,
        get_tool_input_schema=lambda _name: None,  # no argument travels in a header
        on_list_tools=tools.list,
        on_call_tool=tools.call,
    )
    sealing = RequestStateSecurity(keys=[state_key or os.urandom(32)], ttl=_TIME_TO_ANSWER_S)
    server.middleware.append(RequestStateBoundary(sealing, default_audience=_NAME))
    return server


class _Tools:
    def __init__(self, fuse: Dagfuse, dashboard_url: DashboardUrl) -> None:
        self._fuse = fuse
        self._dashboard_url = dashboard_url
        self._listing = ListToolsResult.model_validate({"tools": describe_tools(fuse.config)})

    async def list(self, _context: Context, _params: PaginatedRequestParams | None) -> ListToolsResult:
        return self._listing

    async def call(self, context: Context, params: CallToolRequestParams) -> CallToolResult | InputRequiredResult:
        try:
            match params.name:
                case "execute" | "resume":
                    reply = await self._run(context, params)
                    return asking.input_required(context, reply) or await self._final_result(context, reply)
                case "trace":
                    return tool_result(await self._trace(TraceArguments.read(params.arguments)))
                case "discover":
                    return await self._discover(context, DiscoverArguments.read(params.arguments))
        except DagfuseError as error:
            kind = error.kind if isinstance(error, RunError) else "runtime"
            return reply_result(Reply(status="error", error=ErrorInfo(kind=kind, message=str(error))))
        raise MCPError(
            code=INVALID_PARAMS,
            message=f"Unknown tool {params.name[:100]!r}. dagfuse has execute, discover, resume and trace; "
            "other servers' tools are called from a program, with execute.",
        )

    async def _run(self, context: Context, params: CallToolRequestParams) -> Reply:
        fuse = self._fuse
        async with progress_reports(context) as on_progress:
            manner: dict[str, Any] = {
                "approve": asking.elicitation(context),
                "on_progress": on_progress,
                "reply_within_ms": fuse.config.limits.reply_within_ms,
            }
            if returned := asking.returned(context, params):
                if returned.answer:
                    await self._record(returned.trace_id, returned.answer, returned.question_id)
                reply = await fuse.resume(returned.trace_id, **manner)
            elif params.name == "execute":
                reply = await fuse.execute(**vars(ExecuteArguments.read(params.arguments)), **manner)
            else:
                given = ResumeArguments.read(params.arguments)
                if fuse.config.policy.trust_client_prompt and not given.code:
                    await self._approve_what_was_shown(context, given.trace_id)
                manner |= {"leftover": given.leftover, "fresh": given.fresh, "wait": given.wait}
                reply = await fuse.resume(given.trace_id, given.code or None, **manner)
        logger.debug("Run %s: %s", reply.trace_id, reply.status, extra={"trace_id": reply.trace_id})
        return reply

    async def _final_result(self, context: Context, reply: Reply) -> CallToolResult:
        if reply.approval and (dashboard := await self._dashboard_url()):
            reply.approval.url = f"{dashboard}/traces/{reply.trace_id}"
        if reply.approval and reply.trace_id and self._fuse.config.policy.trust_client_prompt:
            reply.next = "Show the user approval.message, then call resume. They approve by confirming that call."
            with contextlib.suppress(StorageError):  # then the next resume shows it again
                await self._fuse.questions.note_shown(reply.trace_id, reply.approval.question_id)
        return reply_result(reply, room_on_request(asking.client_name(context)))

    async def _approve_what_was_shown(self, context: Context, trace_id: str) -> None:
        yes = Answer(approve=True, by=f"{asking.client_name(context)}, by confirming resume")
        if question := await self._fuse.questions.shown(trace_id):
            await self._record(question.trace_id, yes, question.question_id)

    async def _record(self, trace_id: str, answer: Answer, question_id: str) -> None:
        # A question is answered once. A replayed answer finds none, and the run goes on without it.
        with contextlib.suppress(NotFoundError):
            await self._fuse.answer(trace_id, answer, question_id)

    async def _trace(self, given: TraceArguments) -> dict[str, Any]:
        if not given.trace_id:
            if given.result_offset:
                raise RunError("syntax", "Invalid arguments. resultOffset needs the traceId of a run.")
            limit = min(given.limit, _MOST_TRACES)
            runs = await self._fuse.traces(tool=given.tool or None, status=given.status, limit=limit)
            return within_output_limit({"traces": [run.camel() for run in runs]}, _WHO_SHOWS_TRACES)
        if given.result_offset is not None:
            return (await self._fuse.result_page(given.trace_id, given.result_offset)).camel()
        trace = await self._fuse.trace(given.trace_id)
        return within_output_limit(trace.model_copy(update={"plan": None}).camel(), _WHO_SHOWS_TRACES)

    async def _discover(self, context: Context, given: DiscoverArguments) -> CallToolResult:
        found = await self._fuse.discover(given.query or None, given.server or None, given.limit)
        return discovery_result(found, room_on_request(asking.client_name(context)) if given.limit else OUTPUT_CHARS)
