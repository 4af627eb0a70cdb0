"""One pass of a rehearsal through the program: the rows that it finds, and why it stops. No I/O."""

import itertools
import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from dagfuse.deno import Derivation, Scouting, StandIn, Step
from dagfuse.engine.approval.references import MARK, SUFFIX_DIGITS, token_pattern
from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.journal.call import Call, CallKey
from dagfuse.engine.journal.entries import Finished, Readings
from dagfuse.engine.program.failures import ProgramFailed
from dagfuse.engine.scout.effects import Change, Effect, Effects
from dagfuse.upstream import Target

_COMPUTING_S = 3.0
# An answer earns time back, so that a long job on a busy machine is not taken for one that only computes.
_BACK_FOR_EACH_ANSWER_S = 0.05
_ARGUMENT_CHARS = 32 * 2**20
_MOST_POLLS = 100
_OPEN_LOOP = "a loop goes on until an answer ends it. The rows after that answer will not be sent"


class CutShort(Exception):
    """The rehearsal cannot know what comes next. The message says why, as the end of "It stops where …"."""


class Guesses(NamedTuple):
    """How a pass fills in what it does not know."""

    flipped: bool = False
    varied: bool = False
    drift: int = 0
    contrary: bool = False
    unsure_reads: frozenset[str] = frozenset()
    """Tools whose failure may only be because an earlier row was not really sent."""
    doubt: Change | None = None
    """A read gets a stand-in if it is at least this sure that earlier rows would change its answer."""
    drains: bool = False
    """With real answers the program repeats itself. If it writes for each item that it reads, it would never end."""


class _Progress(NamedTuple):
    reads: int
    rereads: int
    different_writes: int


@dataclass(slots=True)
class Row:
    """A call that gets a stand-in for its answer."""

    call: CheckedCall
    references: dict[str, tuple[int, Sequence[Derivation]]]
    """By token: the index of the row whose answer it stands for, and the way from that answer."""
    is_listed: bool
    """An allowed read is not: it is here only because later rows may use its answer."""
    readings: int
    """How many of the pass's batches of clock readings came before it."""


@dataclass(slots=True)
class Trial:
    guesses: Guesses
    call_limit: int
    repeats: int
    """How often a write may be repeated after a read: not at all, until the run has shown that it really does so."""
    reads_seen: set[CallKey]
    """The real run's too."""
    most_stale_reads: int
    """A loop that waits for its own writes to show in a read would otherwise go on to the limit on calls."""
    row_limit: int | None = None
    only_checks: bool = False
    """It is there to be compared with another pass, and sends nothing."""

    rows: list[Row] = field(default_factory=list)
    readings: list[tuple[str, Readings]] = field(default_factory=list)
    leftover: Sequence[Call] | None = None
    cut: str | None = None
    failure: ProgramFailed | None = None
    doubtful_failures: set[int] = field(default_factory=set)
    """Reads that failed after a row on their server."""
    failed_read: str | None = None
    """The tool, if `failure` came from one of those."""
    outdated: dict[Change, str] = field(default_factory=dict)
    """The tool of the first read whose real answer was used although earlier rows may change it."""
    repeated: bool = False
    """That is why it was cut."""
    is_endless: bool = False
    """It was cut for its number of rows or calls."""
    open_end: str | None = None
    """A tool that is called more often if a guess about an answer is wrong."""
    stale_reads: int = 0
    """Those made again, with the same answer, after a row on their server."""
    tested: bool = False
    guessed: bool = False
    computed: bool = False
    computing_left_s: float = _COMPUTING_S

    _suffix: str = field(default_factory=lambda: f"{random.randrange(10**SUFFIX_DIGITS):0{SUFFIX_DIGITS}}")
    _sandboxes: int = field(default_factory=lambda: random.randrange(9000))
    _tokens: dict[str, tuple[int, Sequence[Derivation]]] = field(default_factory=dict)
    _stand_ins: dict[int, tuple[int, StandIn]] = field(default_factory=dict)
    """By call, with its row's index."""
    _calls: int = 0
    _chars: int = 0
    _reads: int = 0
    _rereads: int = 0
    _progress_at: dict[CallKey, _Progress] = field(default_factory=dict)
    """By write, when it was last made."""
    _repeats: Counter[CallKey] = field(default_factory=Counter)
    _reads_since_row: Counter[CallKey] = field(default_factory=Counter)
    _effects: Effects = field(default_factory=Effects)

    @property
    def is_whole(self) -> bool:
        return not (self.cut or self.failure)

    @property
    def listed(self) -> int:
        return sum(row.is_listed for row in self.rows)

    @property
    def tools(self) -> Counter[str | None]:
        return Counter(row.call.tool for row in self.rows if row.is_listed)

    @property
    def ends_with_the_time(self) -> bool:
        """The last row plainly holds the last reading before it, so no other pass need find that out."""
        if not self.rows or not (last := self.rows[-1]).readings:
            return False
        ms = int(self.readings[last.readings - 1][1][-1][0])
        as_text = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ms // 1000))
        return any(form in json.dumps(last.call.args) for form in (str(ms), as_text))

    def cut_after(self, rows: int) -> Self:
        del self.rows[rows:]
        self.cut = _OPEN_LOOP
        return self

    def scouting(self) -> Scouting:
        """For the next sandbox, whose tokens must differ from those of the others."""
        self._sandboxes += 1
        guesses = self.guesses
        prefix = str(1000 + self._sandboxes % 8000)
        return Scouting(prefix, self._suffix, guesses.flipped, guesses.varied, guesses.drift, guesses.contrary)

    def note_step(self, scope: str, step: Step) -> None:
        if step.clock:
            self.readings.append((scope, step.clock))
        if step.scouted:
            self.guessed |= step.scouted.guessed
            self.tested |= step.scouted.tested
            self.computed |= step.scouted.computed
            self._tokens |= {token: (call, way) for token, call, way in step.scouted.tokens if call in self._stand_ins}
        self._calls += len(step.calls)
        if self._calls > self.call_limit:
            self.is_endless = True
            raise CutShort(f"the program passes {self.call_limit:,} calls (limits.toolCalls), which fails the run")

    def note_time(self, seconds: float, *, was_answer: bool) -> None:
        left = self.computing_left_s - seconds + (_BACK_FOR_EACH_ANSWER_S if was_answer else 0)
        self.computing_left_s = min(left, _COMPUTING_S)

    def tokens_in(self, text: str) -> list[str]:
        if not self._tokens or self._suffix not in text:
            return []
        found = (match["json"] or match["text"] for match in token_pattern(self._suffix).finditer(text))
        return [token for token in dict.fromkeys(found) if token in self._tokens]

    def stand_ins_in(self, text: str) -> list[StandIn]:
        """For JSON that goes from one sandbox to another."""
        stand_ins = []
        for token in self.tokens_in(text):
            call, way = self._tokens[token]
            stand_ins.append(replace(self._stand_ins[call][1], marker=MARK + token, derivations=way))
        return stand_ins

    def stand_in_for(self, number: int) -> StandIn | None:
        return self._stand_ins[number][1] if number in self._stand_ins else None

    def note_read(self, one: CheckedCall) -> Effect | None:
        """Gives what the rows so far may have done to it."""
        assert isinstance(one.found, Target)
        self._reads_since_row[one.key] += 1
        if self._reads_since_row[one.key] > _MOST_POLLS:
            raise CutShort(f"the program keeps calling {one.tool}, and waits for its answer to change")
        return self._effects.on(one.found.tool, one.args)

    def doubts(self, effect: Effect | None) -> bool:
        return bool(effect and self.guesses.doubt and effect.change >= self.guesses.doubt)

    def accepts(self, one: CheckedCall, answer: Finished, effect: Effect | None) -> bool:
        """Whether the program gets this answer to a read, and not a stand-in."""
        if effect and answer.error is not None:
            if effect.change is Change.LIKELY or one.tool in self.guesses.unsure_reads:
                return False
            self.doubtful_failures.add(answer.number)
        if effect:
            self.outdated.setdefault(effect.change if effect.text is None else Change.POSSIBLE, one.tool or "")
            self.stale_reads += effect.text is None and one.key in self.reads_seen
            if self.stale_reads > self.most_stale_reads:
                self.is_endless = True
                raise CutShort(_OPEN_LOOP)
        self._count_read(one)
        return True

    def add_row(self, one: CheckedCall, stand_in: StandIn) -> None:
        assert isinstance(one.found, Target)
        if one.kind == "write":
            self._refuse_repeat(one)
            self._effects.add(one.found.tool, one.args)
            self._reads_since_row.clear()
        elif not self.guesses.doubt:  # such a pass is there to show whether the repeats depend on the reads
            self._count_read(one)
        self._chars += len(one.request.args_json)
        if self._chars > _ARGUMENT_CHARS:
            raise CutShort(f"the arguments pass {_ARGUMENT_CHARS >> 20} MB")
        tokens = self.tokens_in(json.dumps(one.args, ensure_ascii=False)) if self._tokens else []
        ways = {token: self._tokens[token] for token in tokens}
        references = {token: (self._stand_ins[call][0], way) for token, (call, way) in ways.items()}
        if self.guesses.drains and any(self._is_item_read(*source) for source in references.values()):
            raise CutShort("the program drains a list")
        self._stand_ins[stand_in.call] = len(self.rows), stand_in
        is_listed = one.kind == "write" or one.decision.verdict == "ask"
        self.rows.append(Row(one, references, is_listed, len(self.readings)))
        if self.row_limit is not None and len(self.rows) >= self.row_limit:
            self.is_endless = True
            raise CutShort(_OPEN_LOOP)

    def _is_item_read(self, index: int, way: Sequence[Derivation]) -> bool:
        fields = itertools.takewhile(lambda step: step[0] == "get", way)
        return self.rows[index].call.kind == "read" and any(name.isdigit() for _, name, _ in fields)

    def _count_read(self, one: CheckedCall) -> None:
        self._reads += 1
        self._rereads += one.key in self.reads_seen
        self.reads_seen.add(one.key)

    def _refuse_repeat(self, one: CheckedCall) -> None:
        """A loop that drains a list finds it as full as before, since nothing was sent.

        One that goes on to new reads and new writes is no such loop, though it may make the same folder each time.
        """
        before = self._progress_at.get(one.key)
        now = _Progress(self._reads, self._rereads, len(self._progress_at) + (before is None))
        self._progress_at[one.key] = now
        if before is None or before.reads == now.reads:
            return
        if before.rereads < now.rereads or before.different_writes == now.different_writes:
            self._repeats[one.key] += 1
            if self._repeats[one.key] >= self.repeats:
                self.repeated = True
                first_time = f"the program reads, and then repeats a call of {one.tool}: the real read may differ"
                raise CutShort(_OPEN_LOOP if self.repeats else first_time)
