"""Finds what a call names, binds its arguments and has the policy judge it. Nothing from the sandbox is trusted."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dagfuse.built_ins import STATE_CALLS, STATE_CHANGES, BuiltIn
from dagfuse.deno import CallRequest
from dagfuse.engine.built_ins.binding import bind_built_in
from dagfuse.engine.calls.resolver import Resolver
from dagfuse.engine.capabilities.binding import bind_parameters
from dagfuse.engine.journal.call import Call, CallKey, call_key
from dagfuse.engine.journal.entries import CallKind
from dagfuse.engine.journal.matching import Match
from dagfuse.errors import RunError
from dagfuse.models.capability import Capability
from dagfuse.policy import Decision, Policy, denial
from dagfuse.upstream import Form, Target, bind_arguments

_UNJUDGED = Decision("allow")


@dataclass(eq=False)
class CheckedCall:
    request: CallRequest
    kind: CallKind
    tool: str | None
    args: dict[str, Any]
    found: Target | Capability | BuiltIn | RunError
    decision: Decision = _UNJUDGED
    earlier: Match | None = None
    """The write of an earlier attempt that this one would send again."""
    scope: str | None = None
    """Of a capability: where its code will run."""

    @cached_property
    def key(self) -> CallKey:
        return call_key(self.tool or "", self.args)

    @property
    def form(self) -> Form:
        return self.found.form if isinstance(self.found, Target) else "plain"

    @property
    def is_new_write(self) -> bool:
        return self.kind == "write" and self.earlier is None

    @property
    def repeats(self) -> Call | None:
        """The earlier write, if it may have taken effect."""
        return self.earlier.call if self.earlier and self.earlier.verdict == "again" else None


class CallChecker:
    def __init__(self, resolver: Resolver, policy: Policy) -> None:
        self._resolver = resolver
        self._policy = policy

    async def check(self, request: CallRequest, depth: int, *, knows_args: bool = True) -> CheckedCall:
        """`depth` counts the capabilities around the call. In a rehearsal, some arguments are not known yet."""
        found = await self._resolver.resolve(request.path)
        if isinstance(found, RunError):
            return CheckedCall(request, "refused", found.tool, {}, found)
        tool = id_of(found)
        try:
            if isinstance(found, BuiltIn):
                return CheckedCall(request, "read", tool, bind_built_in(found, values_of(request.args_json)), found)
            if isinstance(found, Capability):
                args = bind_parameters(found, values_of(request.args_json), depth)
                return CheckedCall(request, "capability", tool, args, found)
            return self._judge(request, found, knows_args)
        except RunError as error:
            return CheckedCall(request, "refused", tool, {}, error)

    def state_call(self, request: CallRequest) -> tuple[BuiltIn, dict[str, Any]] | None:
        """None unless it is a call of `mcp.state` that `check` will not refuse."""
        if (built_in := self._resolver.find_built_in(request.path)) is None or built_in not in STATE_CALLS:
            return None
        try:
            return built_in, bind_built_in(built_in, values_of(request.args_json))
        except RunError:
            return None

    async def check_early_read(
        self, path: tuple[str, ...], args_json: str | None
    ) -> tuple[Target, dict[str, Any] | None] | str | None:
        """Its tool, and its arguments if they are known. Or else why no read may be sent ahead of this call.

        None for a read of what dagfuse itself stores: there is nothing to send, and nothing to wait for.
        """
        found = await self._resolver.resolve(path)
        if isinstance(found, RunError):
            return "the next call names no tool"
        if isinstance(found, BuiltIn) and found not in STATE_CHANGES:
            return None
        if not isinstance(found, Target):
            return f"no read may pass {id_of(found)}, as it is not an upstream's tool"
        if why_not := self._policy.why_not_overlapped(found.tool):
            return f"no read may pass {found.tool.id}, as {why_not}"
        try:
            return found, None if args_json is None else bind_arguments(found.tool, values_of(args_json))
        except RunError:
            return f"the next call of {found.tool.id} will be refused"

    def _judge(self, request: CallRequest, target: Target, knows_args: bool) -> CheckedCall:
        policy, tool = self._policy, target.tool
        if policy.is_denied(tool):
            raise RunError("denied", denial(tool))
        args = bind_arguments(tool, values_of(request.args_json))
        decision = policy.decide(tool, args) if knows_args else Decision("ask" if policy.may_ask(tool) else "allow")
        if decision.verdict == "deny":
            raise RunError("denied", decision.message or denial(tool))
        return CheckedCall(request, "read" if policy.is_read_only(tool) else "write", tool.id, args, target, decision)


def id_of(found: Target | Capability | BuiltIn) -> str:
    if isinstance(found, BuiltIn):
        return found.value
    return found.name if isinstance(found, Capability) else found.tool.id


def values_of(args_json: str) -> list[Any]:
    try:
        values: list[Any] = json.loads(args_json)
    except (RecursionError, ValueError) as error:
        raise RunError("tool", f"The arguments cannot be sent as JSON: {error}") from None
    return values
