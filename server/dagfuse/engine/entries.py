"""The journal's format: a page is a JSON array of entries, and an entry is `[name, field, field, …]`.

Stored journals outlive a release. An entry may gain fields at its end, with defaults; nothing else may change.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dagfuse.engine.records import RecordKind
from dagfuse.errors import ErrorKind, StorageError
from dagfuse.models.base import Strategy
from dagfuse.models.reply import Outcome


class Begun(NamedTuple):
    args_json: str
    intent: str | None
    strategy: Strategy | None
    timeout_ms: int | None
    seed: str
    started_at: str
    config_file: str | None = None


class Code(NamedTuple):
    """The program, and again each time that it is mended."""

    code: str


class Called(NamedTuple):
    """For a write, committed before it is sent."""

    number: int
    kind: RecordKind
    tool: str | None
    args: dict[str, Any]
    raw: bool
    within: list[str]
    grant: int | None
    replaces: int | None
    scope: str | None
    start_ms: float = 0


class Finished(NamedTuple):
    number: int
    sent: bool
    outcome: Outcome
    answer_json: str | None
    error: str | None
    error_kind: ErrorKind
    inner: list[int]
    cause: int | None
    duration_ms: float


class Delivered(NamedTuple):
    scope: str
    call_id: int
    record: int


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
    readings: list[tuple[float, int]]


class Cut(NamedTuple):
    """A later attempt went its own way after this many events and turns."""

    scope: str
    events: int
    turns: int


class Retry(NamedTuple):
    """To be sent again: failures that the program never got past, and reads that a newer write has outdated."""

    records: list[int]


class Asked(NamedTuple):
    question: dict[str, Any]
    grants: list[list[Any]]
    start_ms: float


class Decided(NamedTuple):
    """The answer to the last question."""

    approval: dict[str, Any]


class Unreported(NamedTuple):
    """Whether the run failed while nobody was listening."""

    value: bool


Entry = Begun | Code | Called | Finished | Delivered | Fired | Turn | Clock | Cut | Retry | Asked | Decided | Unreported

_TYPES: dict[str, type[Entry]] = {
    "begun": Begun,
    "code": Code,
    "called": Called,
    "finished": Finished,
    "delivered": Delivered,
    "fired": Fired,
    "turn": Turn,
    "clock": Clock,
    "cut": Cut,
    "retry": Retry,
    "asked": Asked,
    "decided": Decided,
    "unreported": Unreported,
}
_NAMES = {entry_type: name for name, entry_type in _TYPES.items()}


def write_page(entries: Iterable[Entry]) -> str:
    # ASCII, so that NUL and lone surrogates survive PostgreSQL.
    return json.dumps([(_NAMES[type(entry)], *entry) for entry in entries], separators=(",", ":"))


def read_pages(pages: Iterable[str]) -> Iterator[Entry]:
    for page in pages:
        for name, *fields in json.loads(page):
            try:
                yield _TYPES[name](*fields)
            except (KeyError, TypeError):
                raise StorageError("This run was journalled by a newer dagfuse. Upgrade to resume it.") from None
