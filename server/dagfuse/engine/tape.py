"""Plays a program's recorded course back, checks that it is followed, and records the rest."""

import hashlib

from dagfuse.deno import Step, TimerFired
from dagfuse.engine import entries
from dagfuse.engine.history import History
from dagfuse.engine.inbox import Answered
from dagfuse.engine.journal import Journal
from dagfuse.errors import RunError


class Tape:
    """Nothing new is sent while the tape plays, so a divergence is found before it can do harm.

    Mended code follows the tape for as long as it does the same, which keeps its races as they came out.
    After that its calls are matched one by one, by `History.take_match`.
    """

    def __init__(self, scope: str, history: History, journal: Journal) -> None:
        self._scope = scope
        self._history = history
        self._journal = journal
        self._recording = history.recordings[scope]
        self._playing = bool(self._recording.turns)
        self._events = 0
        self._turns = 0
        self.clock = list(self._recording.clock)

    def note_clock(self, readings: list[tuple[float, int]]) -> None:
        if readings:
            self._journal.add(entries.Clock(self._scope, readings))

    def note_turn(self, step: Step) -> None:
        digest, recorded = _digest(step), self._recording.turns[self._turns : self._turns + 1]
        if self._playing and recorded != [digest]:
            if recorded and not self._recording.of_other_code:
                raise _divergence(step)
            self._stop_playing()
        if not self._playing:
            self._journal.add(entries.Turn(self._scope, digest))
        self._turns += 1

    def play(self) -> Answered | TimerFired | None:
        """The next recorded event, or None from the moment that the run is live."""
        if not self._playing:
            return None
        event = self._recorded_event()
        if event is None:
            self._stop_playing()
        else:
            self._events += 1
        return event

    def record(self, event: Answered | TimerFired) -> None:
        if isinstance(event, Answered):
            self._journal.add(entries.Delivered(self._scope, event.call_id, event.record.number))
        else:
            self._journal.add(entries.Fired(self._scope, event.timer_id, event.early_ms))

    def _recorded_event(self) -> Answered | TimerFired | None:
        match self._recording.events[self._events : self._events + 1]:
            case [entries.Fired(_, timer_id, early_ms)]:
                return TimerFired(timer_id, early_ms)
            case [entries.Delivered(_, call_id, number)] if record := self._history.take(number):
                return Answered(call_id, record)
        return None

    def _stop_playing(self) -> None:
        self._playing = False
        self._journal.add(entries.Cut(self._scope, self._events, self._turns))


def _digest(step: Step) -> str:
    acts = (step.state, [(call.id, call.path, call.args_json) for call in step.calls], [t[0] for t in step.timers])
    return hashlib.blake2b(ascii(acts).encode(), digest_size=8).hexdigest()


def _divergence(step: Step) -> RunError:
    did = f"called mcp.{'.'.join(step.calls[0].path)} differently" if step.calls else "left out a call or a timer"
    return RunError(
        "runtime",
        f"The replay diverged from the recorded run: given the same answers, the program {did}. Nothing new was sent. "
        "To go on, resume with code that does not depend on what changed; finished calls are then matched "
        "by tool and arguments.",
    )
