"""What a person is asked, and what they answer."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from dagfuse.models.base import Model, optional


class AskedCall(Model):
    tool: str
    args: Any = None
    cap: int | None = optional()
    """In a loop: how many calls of this tool a yes allows. `args` are those of the first."""
    within_cap: bool | None = optional()
    """A further call under the cap that an earlier one states."""
    in_doubt: bool | None = optional()
    """This write was sent before, and its outcome is unknown."""


class Question(Model):
    question_id: str
    trace_id: str
    message: str
    """The whole question as plain text, with nothing in it that a terminal would interpret."""
    calls: list[AskedCall]
    layer: int | None = optional()
    intent: str | None = optional()
    asked_at: datetime


class Answer(Model):
    approve: bool
    rest_of_run: bool = False
    by: str = "callback"
    """Who answered, and where. It is kept in the trace."""

    @classmethod
    def of(cls, given: "Answer | bool") -> "Answer":
        """Nothing but `True` itself is a yes."""
        return given if isinstance(given, Answer) else cls(approve=given is True)


Asker = Callable[[Question], Awaitable[Answer | bool | None]]
"""Puts a question to a person. None means that nobody could be asked, so the run waits."""
