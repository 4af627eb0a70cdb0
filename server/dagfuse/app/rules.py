"""The rules that people save, and how they reach this process's policy."""

import asyncio
import builtins
import contextlib
import json
import logging
import time
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from dagfuse.config import Config
from dagfuse.config.rules import Rule
from dagfuse.errors import DagfuseError, StorageError
from dagfuse.models.approval import AskedCall
from dagfuse.models.rule import LikelyRead, RuleKind, SavedRule
from dagfuse.policy import Policy, likely_reads, narrowest_rules
from dagfuse.store import Store
from dagfuse.upstream import Tool, Upstreams

log = logging.getLogger(__name__)

_POLL_S = 1.0
_LONGEST_RETRY_S = 10.0
_FIRST_READ_S = 5.0
_MAX_RULE_CHARS = 10_000


class Rules:
    def __init__(self, config: Config, policy: Policy, store: Store, upstreams: Upstreams) -> None:
        self._servers = config.mcp_servers
        self._policy = policy
        self._saved = store.rules
        self._redactor = store.redactor
        self._upstreams = upstreams
        self._reading = asyncio.Lock()
        self._first_read = asyncio.Event()
        self._first_read_due = time.monotonic() + _FIRST_READ_S

    async def keep_current(self) -> None:
        """Runs never ask the database: they use what was last read, also while it is out of reach."""
        delay = _POLL_S
        while True:
            try:
                await self._refresh()
                delay = _POLL_S
            except Exception as error:  # if this loop ended, a rule that is removed later would stay in force
                log.log(
                    logging.DEBUG if isinstance(error, StorageError) else logging.ERROR,
                    "Saved rules were not read: %r",
                    error,
                )
                delay = min(delay * 2, _LONGEST_RETRY_S)
            self._first_read.set()
            await asyncio.sleep(delay)

    async def wait_for_first_read(self) -> None:
        """So that a process's first run is judged as later ones are. Going on without them can only cost a question."""
        if self._servers and not self._first_read.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._first_read.wait(), self._first_read_due - time.monotonic())

    async def list(self) -> builtins.list[SavedRule]:
        await self._refresh()
        return [*self._policy.saved]

    async def save(
        self, kind: RuleKind, rules: Iterable[Rule | Mapping[str, Any]], by: str
    ) -> builtins.list[SavedRule]:
        """All or none. A rule that is saved already is given back."""
        saved = await self._saved.save(kind, [_checked(kind, dict(rule)) for rule in rules], by)
        await self._refresh()
        return saved

    async def remove(self, rule_id: int) -> SavedRule:
        removed = await self._saved.remove(rule_id)
        await self._refresh()
        return removed

    def likely_reads(self, among: Container[str] | None = None) -> builtins.list[LikelyRead]:
        """Of the tools that are known by now."""
        tools = (tool for tool in self._upstreams.known_tools().values() if among is None or tool.id in among)
        return likely_reads(tools, self._policy, self._servers)

    def is_read_only(self, tool_id: str) -> bool:
        return self._policy.is_read_only(self._tool(tool_id))

    def could_allow(self, call: AskedCall) -> bool:
        """No saved rule helps a call that is allowed already, or that the config asks about."""
        decision = self._policy.decide(self._tool(call.tool), call.args or {})
        return not call.allowed and decision.verdict == "ask" and decision.rule is None

    def covering(self, calls: Sequence[AskedCall], struck: Sequence[AskedCall] = ()) -> builtins.list[Rule]:
        """The narrowest rules for a question's rows that cover none of the `struck` ones."""
        tools = {tool_id: self._tool(tool_id) for tool_id in {call.tool for call in calls}}
        return list(filter(_fits, narrowest_rules(map(self._with_storable_args, calls), tools, struck)))

    def _with_storable_args(self, call: AskedCall) -> AskedCall:
        """A secret, or a value that is still to come from an answer, is left free."""
        if not isinstance(call.args, dict):
            return call
        known = {name: value for name, value in call.args.items() if name not in (call.unknown_args or ())}
        redacted = self._redactor.value(known)
        plain = {name: value for name, value in known.items() if name in redacted and redacted[name] == value}
        return call.model_copy(update={"args": plain})

    def _tool(self, tool_id: str) -> Tool:
        """`dagfuse approve` starts no server. The run has checked its arguments against the real schema."""
        server, _, name = tool_id.partition(":")
        return self._upstreams.known_tools().get(tool_id) or Tool(server, name, "", {"additionalProperties": True})

    async def _refresh(self) -> None:
        async with self._reading:  # or a slow reading could bring back a rule that was just removed
            if await self._saved.ids() != [rule.id for rule in self._policy.saved]:
                self._policy.use_saved(await self._saved.all())


def _fits(rule: Rule) -> bool:
    return len(json.dumps([rule.tool, rule.args])) <= _MAX_RULE_CHARS


def _checked(kind: RuleKind, written: Mapping[str, Any]) -> Rule:
    try:
        rule = Rule.read(written)
        if not _fits(rule):
            raise ValueError(f"is longer than {_MAX_RULE_CHARS:,} characters")
        if kind == "readOnly" and rule.args:
            raise ValueError("cannot have arguments: read-only is said of a whole tool")
    except (ValueError, RecursionError) as error:
        raise DagfuseError(f"Nothing was saved. The rule {error}.") from None
    return rule
