"""Rules that a person has saved, and those that are suggested."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from dagfuse.models.base import Model, optional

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


class OfferedRule(Model):
    tool: str
    args: dict[str, Any]
    free: list[str]
    """The arguments of the calls that it does not limit."""
    text: str


class OfferedRead(LikelyRead):
    text: str


class Offer(Model):
    """What a yes to one question can save, so that later runs ask less."""

    rules: list[OfferedRule]
    reads: list[OfferedRead]


class AllowanceRule(Model):
    """An `allow` rule of one routine."""

    tool: str
    args: dict[str, Any] = Field(default_factory=dict)
    per_run: int | None = optional()
