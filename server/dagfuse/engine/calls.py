"""Decides what becomes of each call that a program makes. Nothing that the sandbox says is taken on trust."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dagfuse.deno import Call, Prefetch
from dagfuse.engine import entries
from dagfuse.engine.approval import Request
from dagfuse.engine.capability_calls import bind_parameters
from dagfuse.engine.context import RunContext
from dagfuse.engine.layers import Layers
from dagfuse.engine.ledger import Scope
from dagfuse.engine.nesting import CapabilityRunner
from dagfuse.engine.records import CallKey, Record, RecordKind, call_key
from dagfuse.errors import RunError
from dagfuse.models.capability import Capability
from dagfuse.policy import denial
from dagfuse.upstream import Target, bind_arguments


@dataclass(slots=True)
class Admitted:
    """A call with its tool found and its arguments checked, or else with its answer."""

    call: Call
    found: Target | Capability | None
    kind: RecordKind
    args: dict[str, Any]
    answer: Record | None = None
    request: Request | None = None

    @property
    def may_write(self) -> bool:
        return self.answer is None and self.kind != "read"

    @property
    def is_new_write(self) -> bool:
        return self.may_write and not (self.request and self.request.replaces is not None)

    @property
    def key(self) -> CallKey:
        assert self.found is not None
        return call_key(*_name_of(self.found), self.args)


class CallDesk:
    def __init__(self, run: RunContext, scope: Scope, layers: Layers, capabilities: CapabilityRunner) -> None:
        self._run = run
        self._policy = run.services.policy
        self._scope = scope
        self._layers = layers
        self._capabilities = capabilities

    async def admit(self, call: Call) -> Admitted:
        found = await self._run.resolver.resolve(call.path)
        if isinstance(found, RunError):
            return self._refuse(call, None, found)
        name, raw = _name_of(found)
        try:
            kind, args = self._check(found, call)
        except RunError as error:
            return self._refuse(call, name, error)

        history = self._run.history
        earlier = self._take_over(call_key(name, raw, args)) if history.records else None
        if earlier and not history.finished.is_in_doubt(earlier):
            self._run.ledger.replay(earlier, call, self._scope)
            return Admitted(call, found, kind, args, answer=earlier)
        if isinstance(found, Capability):
            return Admitted(call, found, kind, args)
        asks = earlier is not None or self._policy.decide(found.tool, args).verdict == "ask"
        loop = self._layers.loop_of(call) if asks else None
        request = Request(name, args, asks, loop, replaces=earlier.number if earlier else None)
        return Admitted(call, found, kind, args, request=request)

    async def send(self, batch: Sequence[Admitted]) -> list[asyncio.Future[Record]]:
        """Sends nothing until all of the batch is approved."""
        requests = [one.request for one in batch if one.request]
        layers = self._layers.of_calls(one.call for one in batch if one.answer is None)
        if await self._run.approver.clear(requests, layers):
            self._run.prefetcher.discard()
        return [await self._send(one) for one in batch]

    def is_plain_read(self, one: Admitted) -> bool:
        """Whether it may leave now, with nothing to ask, to wait for or to take over."""
        is_allowed_read = one.kind == "read" and one.request is not None and not one.request.needs_approval
        return is_allowed_read and not self._layers.validating and self._run.is_at_rest

    async def read(self, one: Admitted) -> Record:
        assert isinstance(one.found, Target)
        record = self._open(one.call, "read", one.found.tool.id, one.args, one.found.raw)
        return await self._run.dispatcher.read(record, one.found)

    async def prefetch(self, guesses: Sequence[Prefetch]) -> None:
        checked = []
        for guess in guesses:
            found = await self._run.resolver.resolve(guess.path)
            if not isinstance(found, Target) or self._policy.why_not_overlapped(found.tool):
                break
            try:
                checked.append((found, bind_arguments(found.tool, _values(guess.args_json))))
            except RunError:
                break  # the program will stop there
        self._run.prefetcher.prefetch(checked)

    def _take_over(self, key: CallKey) -> Record | None:
        history = self._run.history
        if outdated := history.finished.drop_outdated(key):
            history.apply(retry := entries.Retry(outdated))
            self._run.journal.add(retry)
        return history.finished.take_match(key)

    def _check(self, found: Target | Capability, call: Call) -> tuple[RecordKind, dict[str, Any]]:
        if isinstance(found, Capability):
            return "capability", bind_parameters(found, _values(call.args_json), depth=len(self._scope.callers))
        if self._policy.is_denied(found.tool):
            raise RunError("denied", denial(found.tool))
        args = bind_arguments(found.tool, _values(call.args_json))
        if (decision := self._policy.decide(found.tool, args)).verdict == "deny":
            raise RunError("denied", decision.message or denial(found.tool))
        return "read" if self._policy.is_read_only(found.tool) else "write", args

    def _refuse(self, call: Call, tool: str | None, error: RunError) -> Admitted:
        record = self._open(call, "refused", tool or error.tool, {})
        record.fail(error.kind, error.message)
        self._run.journal.add_call(record)
        self._run.journal.add_answer(record)
        return Admitted(call, None, "refused", {}, answer=record)

    async def _send(self, one: Admitted) -> asyncio.Future[Record]:
        if one.answer is not None:
            refusal: asyncio.Future[Record] = asyncio.get_running_loop().create_future()
            refusal.set_result(one.answer)
            return refusal
        if isinstance(one.found, Capability):
            record = self._open(one.call, "capability", one.found.name, one.args)
            return await self._capabilities.start(record, one.found, one.call)
        assert one.found is not None and one.request is not None
        record, answer = self._send_to_tool(one, one.found, one.request)
        is_barrier = self._policy.why_not_overlapped(one.found.tool) is not None
        self._run.prefetcher.note_call(record, answer, is_barrier=is_barrier)
        return answer

    def _send_to_tool(self, one: Admitted, target: Target, request: Request) -> tuple[Record, asyncio.Task[Record]]:
        if early := self._run.prefetcher.take(target, one.args):
            self._run.ledger.attribute(early[0], one.call, self._scope)
            return early
        record = self._open(one.call, one.kind, target.tool.id, one.args, target.raw)
        if one.kind == "write":
            self._run.history.finished.note_new_write()
        record.grant, record.replaces = request.granted_by, request.replaces
        return record, self._run.dispatcher.send(record, target)

    def _open(self, call: Call, kind: RecordKind, tool: str | None, args: dict[str, Any], raw: bool = False) -> Record:
        record = self._run.ledger.open(kind, tool, args, raw)
        self._run.ledger.attribute(record, call, self._scope)
        return record


def _name_of(found: Target | Capability) -> tuple[str, bool]:
    """With whether the untouched result is asked for."""
    return (found.name, False) if isinstance(found, Capability) else (found.tool.id, found.raw)


def _values(args_json: str) -> list[Any]:
    try:
        values = json.loads(args_json, parse_constant=_no_constants)
    except (RecursionError, ValueError) as error:
        raise RunError("tool", f"The arguments cannot be sent as JSON: {error}") from None
    if not isinstance(values, list):
        raise RunError("internal", "The sandbox sent a call without a list of arguments.")
    return values


def _no_constants(name: str) -> None:
    raise ValueError(f"{name} is not a number")
