"""Runs that a person starts here. No agent would resume them, so the dashboard does."""

from datetime import UTC, datetime, timedelta
from typing import Any, cast

from starlette.requests import Request

from dagfuse.errors import DagfuseError
from dagfuse.models.capability import Capability
from dagfuse.models.reply import Reply
from dagfuse.upstream import call_text
from dagfuse.web.exchange import fuse_of

_REPLY_WITHIN_MS = 3000
"""Then the run's page follows it."""
_FORM_REMEMBERED = timedelta(days=7)


async def rehearse(request: Request, capability: Capability, args: dict[str, Any]) -> Reply:
    intent = f"Rehearsal of {capability.name}"
    return await fuse_of(request).execute(_program(capability), intent=intent, args=args, rehearse=True)


async def start(request: Request, capability: Capability, args: dict[str, Any], form_id: str) -> str | None:
    """The run's id, or None if that form has started one already."""
    fuse = fuse_of(request)
    if not await fuse.tickets.spend(f"form {form_id}", datetime.now(UTC) + _FORM_REMEMBERED):
        return None
    reply = await fuse.execute(_program(capability), args=args, reply_within_ms=_REPLY_WITHIN_MS)
    if reply.trace_id is None:
        raise DagfuseError(reply.error.message if reply.error else str(reply.next))
    if reply.status in ("waiting", "running"):
        _unfinished(request).add(reply.trace_id)
    return reply.trace_id


async def start_routine(request: Request, name: str) -> str:
    trace_id = await fuse_of(request).routines.start(name)
    _unfinished(request).add(trace_id)
    await go_on(request, trace_id)
    return trace_id


async def go_on(request: Request, trace_id: str) -> None:
    """After an answer. Any other run is left to its agent, whose servers may not be this process's."""
    if trace_id in _unfinished(request):
        reply = await fuse_of(request).resume(trace_id, reply_within_ms=_REPLY_WITHIN_MS)
        if reply.status not in ("waiting", "running"):
            _unfinished(request).discard(trace_id)


def _program(capability: Capability) -> str:
    """Run with an intent, this would be saved as one more capability."""
    return f"return await {call_text(capability.namespace, capability.action)}(args);"


def _unfinished(request: Request) -> set[str]:
    return cast("set[str]", request.app.state.own_runs)
