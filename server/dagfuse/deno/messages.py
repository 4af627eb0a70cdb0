"""What the host and a sandbox say to each other. The annotations on what a sandbox says are its validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, with_config
from pydantic.alias_generators import to_camel

Count = Annotated[int, Field(ge=0, le=2**53)]
Milliseconds = Annotated[float, Field(ge=0)]
ToolPath = Annotated[tuple[str, ...], Field(min_length=1, max_length=16)]
Position = tuple[Count, Count]
"""Line and column in the script, from 1."""

Function = Literal["String", "Number", "parseInt", "parseFloat", "encodeURIComponent", "JSON.parse", "JSON.stringify"]
Argument = str | int | float | bool | tuple[str, str] | None
"""A pair is a regular expression's source and flags."""
Derivation = (
    tuple[Literal["get"], str, list[Argument]]
    | tuple[Literal["call"], str, list[Argument]]
    | tuple[Literal["apply"], Function, list[Argument]]
    | tuple[Literal["compute"], Literal["+", "-", "*", "/"], tuple[int | float]]
)
"""One step from a value to another: a property of it, a method's or a function's result, or arithmetic."""

Obstacle = Literal["answer", "throw", "timer", "clock", "unused", "repeat", "effort", "unfollowed"]
"""What a look ahead could not see past."""

untrusted = with_config(ConfigDict(alias_generator=to_camel, strict=True, extra="forbid", allow_inf_nan=False))


@dataclass(frozen=True, slots=True)
class StandIn:
    """Tells a scout what a marker in some JSON stands for: the answer of a call, or something taken from it."""

    marker: str
    call: int
    derivations: Sequence["Derivation"] = ()
    sample: str | None = None
    """The JSON of a real answer of that tool."""
    shape: Mapping[str, Any] | None = None
    items: int | None = None
    """The length of the one list that the call was given. A list in its answer is taken to be as long."""


@dataclass(frozen=True, slots=True)
class Scouting:
    """Makes a sandbox a scout. sandbox/realm/stand_ins.ts says what it does with these."""

    prefix: str
    suffix: str
    flipped: bool = False
    varied: bool = False
    drift: int = 0
    """Milliseconds that each new reading of the clock gains on the one before."""
    contrary: bool = False


@dataclass(frozen=True, slots=True)
class Start:
    script: str
    """An expression that gives `async function (hooks) {…}`."""
    hooks: object
    args_json: str
    catalogue: Mapping[str, Sequence[str]]
    """Tool names by server. It is sent again only when it is another object."""
    seed: str
    clock: Sequence[tuple[float, int]] = ()
    """Readings to replay before the real clock is used, as (value, count)."""
    open_layers: Sequence[int] = ()
    scouting: Scouting | None = None
    stand_ins: Sequence[StandIn] = ()


@dataclass(frozen=True, slots=True)
class Resolved:
    call_id: int
    json: str
    stand_ins: Sequence[StandIn] = ()


@dataclass(frozen=True, slots=True)
class Rejected:
    call_id: int
    message: str
    tool: str | None = None
    kind: str = "tool"
    fields: Mapping[str, Any] | None = None
    """More properties for the error."""


@dataclass(frozen=True, slots=True)
class TimerFired:
    timer_id: int
    early_ms: float = 0.0
    """How long before its time it fired. The program's clock runs that far ahead until the next event."""


Event = Resolved | Rejected | TimerFired


@dataclass(frozen=True, slots=True)
class Look:
    """Asks which calls a waiting program will make next. sandbox/ahead/look.ts says how it finds out."""

    script: str
    hook_name: str
    start: Start
    clock: Sequence[tuple[float, int]]
    events: Sequence[Event]
    unanswered: Sequence[int]
    answers: Sequence[tuple[tuple[str, ...], str, str]]
    """Of reads that were sent early: the path, the arguments as the look gave them, and the answer."""
    budget_ms: float


@untrusted
@dataclass(slots=True)
class Prepared:
    """A function body without its types. Positions are as they were unless there is a source map."""

    javascript: str
    source_map: str | None = None


@untrusted
@dataclass(slots=True)
class CallRequest:
    id: Count
    path: ToolPath
    args_json: str = ""
    node: Count | None = None
    after: Count | None = None
    """The last node that ran."""
    loop: Count | None = None
    loop_size: Count | None = None
    frames: list[Position] = field(default_factory=list)


@untrusted
@dataclass(slots=True)
class UpcomingCall:
    path: ToolPath
    args_json: str | None
    """None if it may not be early: an answer decides whether it is made or with what, or it is a repeat."""


@untrusted
@dataclass(slots=True)
class Sight:
    """What a look ahead saw."""

    calls: Annotated[list[UpcomingCall], Field(max_length=256)]
    obstacle: Obstacle | None


@untrusted
@dataclass(slots=True)
class Probe:
    node: Count
    ok: bool
    finished: bool
    start_ms: Milliseconds | None = None
    duration_ms: Milliseconds | None = None
    value: Any = None
    iterations: Count | None = None


@untrusted
@dataclass(slots=True)
class Failure:
    name: str
    message: str
    frames: list[Position] = field(default_factory=list)
    call_id: Count | None = None
    """Set if this is the error of a rejected call."""
    out_of_memory: bool = False


@untrusted
@dataclass(slots=True)
class Scouted:
    """What a scout did with its stand-ins in one step."""

    tokens: list[tuple[str, Count, list[Derivation]]]
    """Each new token, with the call whose answer it stands for and the way from that answer."""
    guessed: bool
    """It tested an answer of which nothing is known."""
    computed: bool
    """It did something with one that might have come out otherwise for another value."""
    tested: bool
    """It made a test that a contrary pass would turn round."""


@untrusted
@dataclass(slots=True)
class Step:
    """What the program did with one event, up to the point where it can do no more."""

    state: Literal["gate", "idle", "done", "failed"]
    layer: Count | None = None
    calls: list[CallRequest] = field(default_factory=list)
    timers: list[tuple[Count, Milliseconds]] = field(default_factory=list)
    cleared: list[Count] = field(default_factory=list)
    clock: list[tuple[float, Count]] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    settled: bool = False
    """The program's own promise has settled; only calls and timers that it did not await remain."""
    unhandled: Failure | None = None
    """A rejected call that nothing has handled so far."""
    result_json: str | None = None
    result_preview: Any = None
    failure: Failure | None = None
    scouted: Scouted | None = None


@untrusted
@dataclass(slots=True)
class Refusal:
    kind: Literal["syntax", "limit"]
    message: str
    line: Count | None = None
    column: Count | None = None
