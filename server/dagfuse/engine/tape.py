"""Plays a program's recorded course back, checks that it is followed, and records the rest."""

import hashlib
import heapq
import math
from collections.abc import Container, Iterable

from dagfuse.deno import Step, TimerFired
from dagfuse.engine import entries
from dagfuse.engine.history import History
from dagfuse.engine.inbox import Answered
from dagfuse.engine.journal import Journal
from dagfuse.engine.records import CallKey, Record
from dagfuse.errors import RunError


class Tape:
    """A resumed program goes through three stages, and nothing new is sent before the last.

    1. `play`: it gets the recorded events, and each turn must be as it was.
    2. `recall`: it has left the tape, at a failure that is to be tried again or because it was mended. Its calls are
       matched one by one, and answered in their recorded order, so that concurrent branches interleave as they did.
    3. Live. Calls that match are still recalled.
    """

    def __init__(self, scope: str, history: History, journal: Journal) -> None:
        self._scope = scope
        self._history = history
        self._journal = journal
        self._recording = history.recordings[scope]
        self._playing = bool(self._recording.turns)
        self._events = 0
        self._turns = 0
        self._answer_places: dict[int, int] = {}
        self._timer_places: dict[int, int] = {}
        self._matched: list[tuple[float, int, Record]] = []
        # Until the program is live, the old recording stays as it is, so a divergence is found again next time.
        self._held: list[entries.Entry] | None = [] if self._playing else None
        self.clock = list(self._recording.clock)

    def note_clock(self, readings: list[tuple[float, int]]) -> None:
        if readings:
            self._journal.add(entries.Clock(self._scope, readings))

    def note_turn(self, step: Step) -> None:
        digest, recorded = _digest(step), self._recording.turns[self._turns : self._turns + 1]
        if self._playing and recorded != [digest]:
            if recorded and not self._recording.of_other_code:
                raise _divergence(f"mcp.{'.'.join(step.calls[0].path)}" if step.calls else None)
            self._leave()
        if not self._playing:
            self._add(entries.Turn(self._scope, digest))
        self._turns += 1

    def note_event(self, event: Answered | TimerFired) -> None:
        if isinstance(event, Answered):
            self._add(entries.Delivered(self._scope, event.call_id, event.record.number))
        else:
            self._add(entries.Fired(self._scope, event.timer_id, event.early_ms))

    def play(self) -> Answered | TimerFired | None:
        if not self._playing:
            return None
        event: Answered | TimerFired
        match self._recording.events[self._events : self._events + 1]:
            case [entries.Fired(_, timer_id, early_ms)]:
                event = TimerFired(timer_id, early_ms)
            case [entries.Delivered(_, call_id, number)] if record := self._history.finished.take(number):
                event = Answered(call_id, record)
            case _:
                self._leave()
                return None
        self._events += 1
        return event

    def offer(self, call_id: int, record: Record) -> None:
        """A call that has matched a finished one."""
        heapq.heappush(self._matched, (self._answer_places.get(record.number, math.inf), call_id, record))

    def recall(self, pending_timers: Container[int]) -> Answered | TimerFired | None:
        """Of the matched answers and the pending timers, the one that came first last time."""
        timer_id = next((timer for timer in self._timer_places if timer in pending_timers), None)
        if timer_id is not None and (not self._matched or self._timer_places[timer_id] < self._matched[0][0]):
            del self._timer_places[timer_id]
            return TimerFired(timer_id)
        return Answered(*heapq.heappop(self._matched)[1:]) if self._matched else None

    def go_live(self, new_writes: Iterable[CallKey]) -> None:
        if self._held is None:
            return
        if self._answer_places and not self._recording.of_other_code:
            # The same code has had only recorded answers. A new write in place of a recorded one would repeat it.
            unclaimed = self._history.finished.unclaimed_writes(self._answer_places)
            for key in new_writes:
                if key[0] in unclaimed and not self._history.finished.is_retry(key):
                    raise _divergence(key[0])
        for entry in self._held:
            self._journal.add(entry)
        self._held = None
        self._timer_places.clear()

    def _leave(self) -> None:
        self._playing = False
        self._add(entries.Cut(self._scope, self._events, self._turns))
        for place, event in enumerate(self._recording.events[self._events :]):
            if isinstance(event, entries.Delivered):
                self._answer_places[event.record] = place
            else:
                self._timer_places[event.timer_id] = place

    def _add(self, entry: entries.Entry) -> None:
        if self._held is None:
            self._journal.add(entry)
        else:
            self._held.append(entry)


def _digest(step: Step) -> str:
    acts = (step.state, [(call.id, call.path, call.args_json) for call in step.calls], [t[0] for t in step.timers])
    return hashlib.blake2b(ascii(acts).encode(), digest_size=8).hexdigest()


def _divergence(tool: str | None) -> RunError:
    did = f"called {tool} differently" if tool else "left out a call or a timer"
    return RunError(
        "runtime",
        f"The replay diverged from the recorded run: given the same answers, the program {did}. Nothing new was sent. "
        "See in the trace what was done, and resume with code that does only the rest.",
    )
