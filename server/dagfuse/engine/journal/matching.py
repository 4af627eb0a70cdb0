"""Matches an attempt's calls to those of earlier attempts, and knows which finished writes are left over. No I/O."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

from dagfuse.built_ins import STATE_CALLS
from dagfuse.engine.journal.call import Call, CallKey, Stage
from dagfuse.engine.journal.entries import Delivered
from dagfuse.engine.journal.state import RunState

_MATCHED_STAGES = (Stage.ANSWERED, Stage.TO_RETRY, Stage.IN_DOUBT)


class Match(NamedTuple):
    call: Call
    verdict: Literal["take_over", "retry", "again"]
    """`retry` is for a write that failed. `again` is for one that may have taken effect, so it needs a person."""


class _Order:
    """The latest attempt that sent one of the writes which the program has had answers to.

    A round is some writes and the cleanup that follows them, as in one turn of a loop around a `try`.
    """

    def __init__(self) -> None:
        self.latest = self.latest_in_round = 0
        self._is_cleaning_up = False

    def note(self, attempt: int, *, cleans_up: bool) -> None:
        starts_round = self._is_cleaning_up and not cleans_up
        self.latest = max(self.latest, attempt)
        self.latest_in_round = attempt if starts_round else max(self.latest_in_round, attempt)
        self._is_cleaning_up = cleans_up


class Matcher:
    """One for each attempt. Each earlier call is matched at most once."""

    def __init__(self, state: RunState, *, keeps_leftover: bool = False) -> None:
        """`keeps_leftover` is the agent's word that finished writes stand, wherever the program now makes them."""
        self.keeps_leftover = keeps_leftover
        self._state = state
        calls = sorted(state.calls.values(), key=lambda call: call.number)
        replaced = {call.made.replaces for call in calls if call.was_made}
        self._unmatched = {
            call.number
            for call in calls
            if call.stage in _MATCHED_STAGES and call.number not in replaced and not self._must_run_again(call)
        }
        unmatched = (call for call in calls if call.number in self._unmatched)
        candidates = [call for call in unmatched if call.was_made or call.stage is Stage.TO_RETRY]
        self._by_key: dict[CallKey, deque[int]] = {}
        for call in sorted(candidates, key=lambda call: call.stage is Stage.TO_RETRY):
            self._by_key.setdefault(call.key, deque()).append(call.number)
        self._writes = [call.number for call in candidates if call.may_have_written]
        self._leftover = self._writes.copy()
        self._reads = [call.number for call in candidates if not self._writes_within(call)]
        self.last_place = max((call.place for call in candidates), default=0)
        self._order = _Order()
        self._capabilities = [call for call in calls if call.made.kind == "capability"]
        self._used_scopes: set[str | None] = set()
        self._about_to_take: dict[str, set[int]] = {}
        """By the scope of a capability that has not replayed its course yet."""

    @property
    def has_candidates(self) -> bool:
        return bool(self._by_key)

    def take(self, number: int) -> Call | None:
        """For a program that follows its recorded course. None if the answer no longer stands."""
        call = self._state.calls.get(number)
        return self._take(call) if call and number in self._unmatched and call.stage is Stage.ANSWERED else None

    def match(self, key: CallKey) -> Match | None:
        """The earliest call that asked the same."""
        numbers = self._by_key.get(key, deque())
        while numbers:
            call = self._state.calls[numbers.popleft()]
            if self._stands(call):
                self._unmatched.remove(call.number)
                if call.stage is Stage.TO_RETRY:
                    return Match(call, "retry")
                if call.stage is Stage.IN_DOUBT or self._is_overtaken_cleanup(call):
                    return Match(call, "again")
                return Match(self._take(call), "take_over")
        return None

    def has_match(self, key: CallKey) -> bool:
        return any(number in self._unmatched for number in self._by_key.get(key, ()))

    def leftover(self) -> list[Call]:
        """Finished writes that this attempt has not taken over, and that nobody has said to keep."""
        kept = self._state.kept
        self._leftover = [number for number in self._leftover if number in self._unmatched and number not in kept]
        about_to_take = set().union(*self._about_to_take.values())
        return [self._state.calls[number] for number in self._leftover if number not in about_to_take]

    def is_overtaken(self, call: Call) -> bool:
        """Whether a write that the program makes before this one took effect after it, in a later attempt."""
        return call.may_have_written and self._order.latest > self._state.attempt_of(call)

    def reads_outdated_by_a_write(self) -> list[int]:
        """Those not taken over so far, but for any that a write which is still to be taken over was made from."""
        while self._writes and self._writes[-1] not in self._unmatched:
            self._writes.pop()
        outdated = []
        while self._reads and (not self._writes or self._reads[-1] > self._writes[-1]):
            outdated.append(self._reads.pop())
        return [number for number in outdated if number in self._unmatched]

    def note_delivered(self, call: Call) -> None:
        if call.may_have_written:
            self._order.note(self._state.attempt_of(call), cleans_up=call.made.cleans_up)

    def scope_for(self, key: CallKey, name: str, parent: str) -> str:
        """Where a call of a capability runs: in the scope of an earlier one, if it can, to have its clock and seed."""
        names = (f"{parent}/{name}.{occurrence}" for occurrence in itertools.count(1))
        scope = next(one for one in names if one not in self._used_scopes)
        earlier = [
            call
            for call in self._capabilities
            if call.tool == key[0] and call.made.made_in == parent and call.made.scope not in self._used_scopes
        ]
        if same := [call for call in earlier if call.key == key]:
            scope = same[0].made.scope or scope
        elif scope not in self._state.courses and (others := list(filter(self._may_lend_scope, earlier))):
            scope = min(others, key=lambda call: call.outcome == "done").made.scope or scope
        self._used_scopes.add(scope)
        if same:  # with other arguments it may make other calls
            self._about_to_take[scope] = set(self._sure_to_be_taken(scope))
        return scope

    def note_replayed(self, scope: str) -> None:
        self._about_to_take.pop(scope, None)

    def _sure_to_be_taken(self, outer: str) -> Iterator[int]:
        """A capability makes the calls that it made before, up to the first whose answer no longer stands."""
        for scope, course in self._state.courses.items():
            if not f"{scope}/".startswith(f"{outer}/"):
                continue
            for event in course.events:
                if isinstance(event, Delivered):
                    call = self._state.calls[event.number]
                    if call.stage is not Stage.ANSWERED:
                        break
                    yield call.number
            else:
                writes = (self._state.calls[number] for number in self._writes)
                yield from (call.number for call in writes if call.made.made_in == scope and not call.was_delivered)

    def _take(self, call: Call) -> Call:
        self._unmatched.difference_update((call.number, *call.inner))
        self._used_scopes.add(call.made.scope)
        return call

    def _stands(self, call: Call) -> bool:
        """A capability does not, once another call has taken over one of its writes."""
        inner_writes = (one.number for one in self._state.calls_within(call) if one.may_have_written)
        return call.stage in _MATCHED_STAGES and self._unmatched.issuperset((call.number, *inner_writes))

    def _must_run_again(self, call: Call) -> bool:
        """A capability's answer does not hold what it did to `mcp.state`. Its own calls are still taken over."""
        return any(one.tool in STATE_CALLS for one in self._state.calls_within(call))

    def _writes_within(self, call: Call) -> bool:
        return any(one.made.kind == "write" for one in (call, *self._state.calls_within(call)))

    def _is_overtaken_cleanup(self, call: Call) -> bool:
        """An unlock from the last attempt does not undo the lock that this one has just taken."""
        is_cleanup = call.made.cleans_up and call.may_have_written and not self.keeps_leftover
        return is_cleanup and self._order.latest_in_round > self._state.attempt_of(call)

    def _may_lend_scope(self, call: Call) -> bool:
        """Its seed gives another call the ids of its own writes, which is safe only while those hold new ones up."""
        if call.outcome != "done":
            return True
        return not self.keeps_leftover and self._state.kept.isdisjoint(call.inner)
