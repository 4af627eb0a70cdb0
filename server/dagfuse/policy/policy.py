"""What the user's settings say about each tool."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from dagfuse.config import Config
from dagfuse.upstream import Tool

Verdict = Literal["allow", "ask", "deny"]

_REMEMBERED_TOOLS = 4096


class Decision(NamedTuple):
    verdict: Verdict
    rule: str | None = None
    """Names the rule that decided, for the trace. None where no rule matched."""
    message: str | None = None
    """What a denied call throws, or why doubt made it ask."""


class _Rules(NamedTuple):
    verdict: Verdict | None
    read_only: bool
    sequential: bool


def _globs(patterns: Iterable[str]) -> re.Pattern[str]:
    """Only `*` and `?` are special, so a tool with brackets in its name can be written as it is."""
    choices = [re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") for pattern in patterns]
    return re.compile("|".join(choices) if choices else "(?!)", re.DOTALL)


class Policy:
    def __init__(self, config: Config) -> None:
        self._servers = config.mcp_servers
        self._verdicts: dict[Verdict, re.Pattern[str]] = {
            "deny": _globs(config.policy.deny),
            "ask": _globs(config.policy.ask),
            "allow": _globs(config.policy.allow),
        }
        self._read_only = _globs(config.policy.read_only)
        self._sequential = _globs(config.policy.sequential)
        self._rules = functools.lru_cache(_REMEMBERED_TOOLS)(self._match_rules)

    def decide(self, tool: Tool, args: Mapping[str, Any]) -> Decision:
        """`args` are as they would be sent."""
        verdict = self.verdict_by_name(tool)
        rule = f"policy.{verdict}" if self._rules(tool.id).verdict else None
        return Decision(verdict, rule, denial(tool) if verdict == "deny" else None)

    def is_denied(self, tool: Tool) -> bool:
        """Whatever its arguments."""
        return self.verdict_by_name(tool) == "deny"

    def may_ask(self, tool: Tool) -> bool:
        return self.verdict_by_name(tool) == "ask"

    def verdict_by_name(self, tool: Tool) -> Verdict:
        return self._rules(tool.id).verdict or ("allow" if self.is_read_only(tool) else "ask")

    def is_read_only(self, tool: Tool) -> bool:
        return tool.read_only_hint or self._rules(tool.id).read_only

    def why_not_overlapped(self, tool: Tool) -> str | None:
        """None if a call of this tool may be sent before the program reaches it."""
        if not self.is_read_only(tool):
            return "it is not read-only"
        if (verdict := self.verdict_by_name(tool)) != "allow":
            return "it needs approval" if verdict == "ask" else "it is denied"
        if self._rules(tool.id).sequential:
            return "it is in policy.sequential"
        if not self._servers[tool.server].parallel:
            return "its server has parallel: false"
        return None

    def _match_rules(self, tool_id: str) -> _Rules:
        verdict = next((verdict for verdict, globs in self._verdicts.items() if globs.fullmatch(tool_id)), None)
        return _Rules(verdict, bool(self._read_only.fullmatch(tool_id)), bool(self._sequential.fullmatch(tool_id)))


def denial(tool: Tool) -> str:
    return f"{tool.id} is denied by policy.deny in dagfuse's config. Only the user can change that."
