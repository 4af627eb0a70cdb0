"""What a person is asked, and what they answer."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from dagfuse.models.base import Model, optional


class Difference(Model):
    """A long text among a call's arguments, as a change to one that the run has read."""

    path: list[str | int]
    """Where the text is in the arguments."""
    source: str
    """The read that gave the other text."""
    lines: list[str]
    """As in a unified diff: each starts with `@@`, `-`, `+` or a space."""


class AskedCall(Model):
    tool: str
    args: Any = None
    """A value that is still to come from an answer reads as "‹`id` of row 1›"."""
    row: int | None = optional()
    """From 1. Only a rehearsal's calls have one, and only those can be struck."""
    uses: list[int] | None = optional()
    """The rows whose answers it uses."""
    unknown_args: list[str] | None = optional()
    """The arguments that hold a value from an answer."""
    allowed: bool | None = optional()
    """The policy lets it through unasked. It is listed as part of the job."""
    again: bool | None = optional()
    """An earlier attempt has sent this write, and it took effect."""
    differences: list[Difference] | None = optional()
    warnings: list[str] | None = optional()
    cap: int | None = optional()
    """In a loop: how many calls of this tool a yes allows. `args` are those of the first."""
    within_cap: bool | None = optional()
    """A further call under the cap that an earlier one states."""
    in_doubt: bool | None = optional()
    """This write was sent before, and its outcome is unknown."""


class ForetoldFailure(Model):
    message: str
    line: int | None = optional()


class Question(Model):
    question_id: str
    trace_id: str
    message: str
    """The question as plain text, with nothing that a terminal would interpret. It says what it leaves out."""
    calls: list[AskedCall]
    complete: bool = False
    """A rehearsal reached the program's end, so no other call is expected."""
    failure: ForetoldFailure | None = optional()
    """What the program threw in the rehearsal, after these calls."""
    notes: list[str] | None = optional()
    """Why it is asked, and why more may follow."""
    leftover: list[AskedCall] | None = optional()
    """Writes of earlier attempts that the program has not made again so far."""
    layer: int | None = optional()
    intent: str | None = optional()
    asked_at: datetime


class Answer(Model):
    approve: bool
    rest_of_run: bool = False
    skip: str | None = optional()
    """Rows to strike, such as "2, 5-7"."""
    always: bool = False
    """Also save the rules that the question offers, narrowed to leave out the struck rows."""
    reads: list[str] | None = optional()
    """Of the tools that the question suggests as reads, those to count as reads from now on."""
    by: str = "callback"
    """Who answered, and where. It is kept in the trace."""

    @property
    def saves_rules(self) -> bool:
        return self.approve and bool(self.always or self.reads)

    @classmethod
    def of(cls, given: "Answer | bool") -> "Answer":
        """Nothing but `True` itself is a yes."""
        return given if isinstance(given, Answer) else cls(approve=given is True)


Asker = Callable[[Question], Awaitable[Answer | bool | None]]
"""Puts a question to a person. None means that nobody could be asked, so the run waits."""
