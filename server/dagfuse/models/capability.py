"""A program that worked, saved so that it can be found and called by name."""

import re
from datetime import datetime
from typing import Any

from pydantic import Field

from dagfuse.models.base import Model, optional

HASH_NAME = re.compile(r"exec_[0-9a-f]{8,}")


class Parameter(Model):
    name: str
    type: str
    """As TypeScript."""
    default: Any = None
    required: bool = False
    """It has no default, because its value was a secret."""
    constant: bool = False
    """A top-level constant of the code, not a key of `args`."""


class Capability(Model):
    namespace: str
    action: str
    hash: str
    aliases: list[str] = Field(default_factory=list)
    """Earlier names, which keep working."""
    intent: str
    intent_given: bool = True
    """False while the intent is a stand-in."""
    code: str
    executed_path: list[str]
    tools_used: list[str]
    parameters: list[Parameter] = Field(default_factory=list)
    tool_schemas: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each tool's input schema when the program last succeeded."""
    created_by: str = "agent"
    created_at: datetime
    use_count: int = 0
    success_count: int = 0
    typical_duration_ms: float | None = None
    stale: str | None = optional()
    """Why it is no longer suggested: a tool has gone, or its schema has changed."""
    warning: str | None = optional()
    """Of the run that saved it. It is not suggested until the same code has run without one."""

    @property
    def name(self) -> str:
        return f"{self.namespace}:{self.action}"

    @property
    def is_named(self) -> bool:
        """By somebody, and not by its hash."""
        return not HASH_NAME.fullmatch(self.action)

    @property
    def success_rate(self) -> float | None:
        return self.success_count / self.use_count if self.use_count else None
