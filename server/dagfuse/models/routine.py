"""A program that a person has approved once, and that then runs with no model."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from dagfuse.models.approval import Question
from dagfuse.models.base import Model, optional
from dagfuse.models.reply import ErrorInfo
from dagfuse.models.rule import AllowanceRule
from dagfuse.models.trace import TraceStatus


class Schedule(Model):
    """`cron` with its `zone`, or `every_s`."""

    cron: str | None = optional()
    zone: str | None = optional()
    every_s: int | None = optional()


class RoutineRun(Model):
    trace_id: str
    due_at: datetime
    missed_since: datetime | None = optional()
    """Of a run that catches up: the first of the due times that it stands for."""
    by_hand: bool = False
    started_at: datetime
    status: TraceStatus
    error: ErrorInfo | None = optional()
    duration_ms: float = 0
    refused: bool = False
    """A person said no to its question."""
    answered: bool = Field(default=False, exclude=True)
    resumable: bool = Field(default=False, exclude=True)
    """Its journal is still kept."""
    resumes: int = Field(default=0, exclude=True)
    """How often a server has taken it up after it was cut off."""
    version: int = Field(default=0, exclude=True)
    """Of its trace."""


class Trouble(Model):
    routine: str
    kind: Literal["failed", "waiting", "paused", "overdue"]
    message: str
    trace_id: str | None = optional()


class Routine(Model):
    """Without its code and `args`, which may hold secrets."""

    id: int = Field(exclude=True)
    revision: int = Field(exclude=True)
    name: str
    schedule: Schedule | None = None
    allowance: list[AllowanceRule]
    next_due_at: datetime | None = None
    paused: Literal["by a person", "after failures"] | None = None
    config_file: str | None = None
    servers: dict[str, str] = Field(default_factory=dict, exclude=True)
    """The fingerprint of each server that it uses."""
    created_by: str
    created_at: datetime
    active_since: datetime = Field(exclude=True)
    """When it was made, or last unpaused."""
    runs: list[RoutineRun] = Field(default_factory=list)
    """The latest, newest first."""
    trouble: Trouble | None = optional()


class Program(Model):
    code: str
    args: dict[str, Any] = Field(default_factory=dict)
    capabilities: list[str] = Field(default_factory=list, exclude=True)
    """The hash of each one that it calls."""


class Draft(Model):
    """A routine that has been rehearsed, and waits for a person's yes."""

    name: str
    program: Program = Field(exclude=True, repr=False)
    schedule: Schedule | None
    allowance: list[AllowanceRule]
    servers: dict[str, str] = Field(exclude=True)
    rehearsal: Question
    """With secrets masked."""
    warnings: list[str]
