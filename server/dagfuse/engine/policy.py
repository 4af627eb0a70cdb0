"""What the user's settings say about each tool."""

import re
from collections.abc import Iterable
from typing import Literal

from dagfuse.config import Config
from dagfuse.upstream import Tool

Verdict = Literal["allow", "ask", "deny"]


def _globs(patterns: Iterable[str]) -> re.Pattern[str]:
    """Only `*` and `?` are special, so a tool with brackets in its name can be written as it is."""
    choices = [re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") for pattern in patterns]
    return re.compile("|".join(choices) if choices else "(?!)", re.DOTALL)


class Policy:
    def __init__(self, config: Config) -> None:
        self._servers = config.mcp_servers
        self._deny = _globs(config.policy.deny)
        self._ask = _globs(config.policy.ask)
        self._allow = _globs(config.policy.allow)
        self._read_only = _globs(config.policy.read_only)
        self._sequential = _globs(config.policy.sequential)

    def decide(self, tool: Tool) -> Verdict:
        if self._deny.fullmatch(tool.id):
            return "deny"
        if self._ask.fullmatch(tool.id):
            return "ask"
        return "allow" if self._allow.fullmatch(tool.id) or self.is_read_only(tool) else "ask"

    def is_read_only(self, tool: Tool) -> bool:
        return tool.read_only_hint or self._read_only.fullmatch(tool.id) is not None

    def why_not_overlapped(self, tool: Tool) -> str | None:
        """None if a call of this tool may be sent before the program reaches it."""
        if not self.is_read_only(tool):
            return "it is not read-only"
        if (verdict := self.decide(tool)) != "allow":
            return "it needs approval" if verdict == "ask" else "it is denied"
        if self._sequential.fullmatch(tool.id):
            return "it is in policy.sequential"
        if not self._servers[tool.server].parallel:
            return "its server has parallel: false"
        return None


def denial(tool: Tool) -> str:
    return f"{tool.id} is denied by policy.deny in dagfuse's config. Only the user can change that."
