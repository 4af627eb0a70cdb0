"""The journal's format: a page is a JSON array of entries, and an entry is `[name, field, field, …]`.

Stored journals outlive a release. An entry may gain fields at its end, with defaults; nothing else may change.
A new kind of entry needs a class and a name here, and a case in `RunState.apply`.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from dagfuse.engine.journal.spool import Spooled
from dagfuse.errors import ErrorKind, StorageError
from dagfuse.models.base import Strategy
from dagfuse.models.reply import Outcome
from dagfuse.upstream import Form

CallKind = Literal["read", "write", "capability", "refused"]
Readings = Sequence[tuple[float, int]]
"""Of the clock, as (value, how many times in a row)."""


class Begun(NamedTuple):
    args_json: str
    intent: str | None
    strategy: Strategy | None
    timeout_ms: int | None
    seed: str
    started_at: str
    config_file: str | None = None
    only_rehearses: bool = False
    save_as: str | None = None


class Code(NamedTuple):
    """The program, and again each time that it is mended."""

    code: str


class Allowed(NamedTuple):
    """The run is a routine's, and has the allowance that a person approved for the code before this entry."""

    name: str
    rules: Sequence[dict[str, Any]]
    capabilities: Sequence[str]
    """The hash of each one that it was approved with."""


class Disallowed(NamedTuple):
    """The allowance holds no longer."""

    why: str


class Resumed(NamedTuple):
    """A new attempt begins, so no call of the last one will be answered now."""


class Called(NamedTuple):
    number: int
    kind: CallKind
    tool: str | None
    """None for a name that matched nothing."""
    args: dict[str, Any] | Spooled
    form: Form
    within: Sequence[str] = ()
    """The capabilities, outermost first, whose code made the call."""
    grant: int | None = None
    replaces: int | None = None
    """The earlier write that this one sends again."""
    scope: str | None = None
    """Of a capability: the scope that its code runs in."""
    start_ms: float = 0
    queued: bool = False
    """It leaves with a later `Sent`. Release 0.1.0 journalled a call only as it left."""
    made_in: str = ""
    """The scope of the program that made it."""
    cleans_up: bool = False
    """It was made from a `catch` or a `finally`."""
    rule: str | None = None
    """The policy's rule that let it through."""
    task_id: str | None = None
    """Of a call of the root program."""


class Sent(NamedTuple):
    """For a write, committed before it leaves."""

    number: int
    start_ms: float


class Finished(NamedTuple):
    number: int
    sent: bool
    outcome: Outcome
    answer_json: str | Spooled | None = None
    error: str | None = None
    """What the program is told in place of an answer."""
    error_kind: ErrorKind = "tool"
    inner: Sequence[int] = ()
    """Of a capability: the calls that it made."""
    cause: int | None = None
    """Of a capability that failed: the call whose failure ended it."""
    duration_ms: float = 0
    raw_json: str | Spooled | None = None
    """Of a write: its MCP result, in case mended code wants it in another form."""
    error_fields: dict[str, Any] | None = None
    """The `code` and `data` that the server gave with its error."""
    session: str | None = None
    """As `ToolAnswer.session`."""


class Converted(NamedTuple):
    """Mended code has taken a write over, and wants its answer in another form."""

    number: int
    form: Form
    answer_json: str | Spooled | None
    error: str | None


class Delivered(NamedTuple):
    scope: str
    request_id: int
    number: int


class Fired(NamedTuple):
    scope: str
    timer_id: int
    early_ms: float


class Turn(NamedTuple):
    """A digest of what the program did after its start, or after an event."""

    scope: str
    digest: str


class Clock(NamedTuple):
    scope: str
    readings: Readings


class Cut(NamedTuple):
    """A later attempt went its own way after this many events and turns."""

    scope: str
    events: int
    turns: int


class SetAside(NamedTuple):
    """These answer no later call: failures that the program never got past, and reads that may be out of date."""

    numbers: Sequence[int]


class Kept(NamedTuple):
    """These left-over writes hold up no new one."""

    numbers: Sequence[int]


class Forgotten(NamedTuple):
    """Nothing so far is taken over. The seed is new, or new writes would get the ids that earlier ones had."""

    seed: str


class Asked(NamedTuple):
    question: dict[str, Any]
    grants: Sequence[Sequence[Any]]
    start_ms: float
    leftover: Sequence[int] = ()
    """The writes that a yes keeps."""
    pinned: Sequence[tuple[str, Readings]] = ()
    """By scope, the readings of the clock that the rows were made from."""
    follows_change: bool = False
    """It is asked because what the run read had changed since the last yes."""
    keeps_leftover: bool = False
    """The rows were found on the agent's word that finished writes stand."""


class Decided(NamedTuple):
    """The answer to the last question."""

    approval: dict[str, Any]


class Filled(NamedTuple):
    """The answers that a grant refers to have come, so it now stands for these exact arguments."""

    grant: int
    digest: str | None
    """None if they do not have what it refers to."""


class FormAnswered(NamedTuple):
    """What a server was told, when it asked the person something during a call."""

    record: dict[str, Any]


class Warned(NamedTuple):
    warning: str
    is_about_code: bool = False
    """It goes when the code is mended."""


class Unreported(NamedTuple):
    """Whether the run failed while nobody was listening."""

    value: bool


Entry = (
    Begun | Code | Resumed | Called | Sent | Finished | Converted | Delivered | Fired | Turn | Clock | Cut
    | SetAside | Kept | Forgotten | Asked | Decided | Filled | Warned | Unreported | Allowed | Disallowed
    | FormAnswered
)  # fmt: skip

_TYPES: dict[str, type[Entry]] = {
    "begun": Begun,
    "code": Code,
    "allowed": Allowed,
    "disallowed": Disallowed,
    "resumed": Resumed,
    "called": Called,
    "sent": Sent,
    "finished": Finished,
    "converted": Converted,
    "delivered": Delivered,
    "fired": Fired,
    "turn": Turn,
    "clock": Clock,
    "cut": Cut,
    "retry": SetAside,
    "kept": Kept,
    "forgotten": Forgotten,
    "asked": Asked,
    "decided": Decided,
    "filled": Filled,
    "form": FormAnswered,
    "warned": Warned,
    "unreported": Unreported,
}
_NAMES = {entry_type: name for name, entry_type in _TYPES.items()}


def write_page(entries: Iterable[Entry]) -> str:
    # ASCII, so that NUL and lone surrogates survive PostgreSQL.
    rows = [(_NAMES[type(entry)], *entry) for entry in entries]
    return json.dumps(rows, separators=(",", ":"), default=Spooled.load)


def read_page(page: str) -> Iterator[Entry]:
    for name, *fields in json.loads(page):
        try:
            entry = _TYPES[name](*fields)
        except (KeyError, TypeError):
            raise StorageError("This run was journalled by a newer dagfuse. Upgrade to resume it.") from None
        if isinstance(entry, Called) and isinstance(was_raw := fields[4], bool):  # as 0.1.0 gave the form
            entry = entry._replace(form="raw" if was_raw else "plain")
        yield entry
