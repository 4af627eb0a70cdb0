"""One call, from the moment the program makes it to its answer."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from dagfuse.deno import Call
from dagfuse.errors import ErrorKind
from dagfuse.models.reply import Outcome

CallKey = tuple[str, bool, str]
RecordKind = Literal["read", "write", "capability", "refused"]


def call_key(tool: str, raw: bool, args: dict[str, Any]) -> CallKey:
    """Equal for calls that ask the same thing, however they were spelt."""
    return tool, raw, json.dumps(args, sort_keys=True)


@dataclass(slots=True, eq=False)
class Record:
    # Kept in the journal.
    number: int
    kind: RecordKind
    tool: str | None
    """None for a name that matched nothing."""
    args: dict[str, Any]
    raw: bool = False
    within: list[str] = field(default_factory=list)
    """The capabilities, outermost first, whose code made the call."""
    grant: int | None = None
    replaces: int | None = None
    """The write of unknown outcome that this one sends again."""
    scope: str | None = None
    """Of a capability: the key of its tape, its seed and its grants."""
    start_ms: float = 0
    duration_ms: float = 0
    sent: bool = False
    answered: bool = False
    outcome: Outcome = "unknown"
    answer_json: str | None = None
    error: str | None = None
    error_kind: ErrorKind = "tool"
    inner: list[int] = field(default_factory=list)
    """Of a capability: the calls that it made."""
    cause: int | None = None
    """Of a capability that failed: the call whose failure ended it."""

    # Of this attempt, for its trace.
    site: Call | None = None
    """The root program's call: this very one, or the one that entered the outermost capability."""
    preview: Any = None
    delivered: bool = False
    replayed: bool = False
    unused: bool = False

    @property
    def key(self) -> CallKey:
        return call_key(self.tool or "", self.raw, self.args)

    def succeed(self, answer_json: str) -> None:
        self.answered, self.outcome, self.answer_json = True, "done", answer_json

    def fail(self, kind: ErrorKind, message: str, outcome: Outcome = "failed") -> None:
        self.answered, self.outcome, self.error_kind, self.error = True, outcome, kind, message
