"""Rules that a person has saved, and tools that are suggested for one."""

from datetime import datetime
from typing import Any, Literal

from dagfuse.models.base import Model

RuleKind = Literal["allow", "readOnly"]


class SavedRule(Model):
    id: int
    kind: RuleKind
    tool: str
    args: dict[str, Any]
    saved_by: str
    saved_at: datetime


class LikelyRead(Model):
    tool: str
    description: str
    reason: str
