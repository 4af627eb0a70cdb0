"""Matches an attempt's calls to those of earlier attempts, and knows which finished writes are left over. No I/O."""

import itertools
from collections import deque
from typing import Literal, NamedTuple

from dagfuse.built_ins import STATE_CALLS
from dagfuse.engine.journal.call import Call, CallKey, Stage
from dagfuse.engine.journal.state import RunState

_MATCHED_STAGES = (Stage.ANSWERED, Stage.TO_RETRY, Stage.IN_DOUBT)


class Match(NamedTuple):
    call: Call
    verdict: Literal["take_over", "retry", "again"]
    """`retry` is for a write that failed. `again` is for one that may have taken effect, so it needs a person."""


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
        self._latest_write = -1
        self._capabilities = [call for call in calls if call.made.kind == "capability"]
        self._used_scopes: set[str | None] = set()
        self._replaying_scopes: set[str] = set()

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
        calls = (self._state.calls[number] for number in self._leftover)
        return [call for call in calls if not call.made.made_in.startswith(tuple(self._replaying_scopes))]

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
            self._latest_write = call.number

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
        if scope in self._state.courses:
            self._replaying_scopes.add(scope)
        return scope

    def note_replayed(self, scope: str) -> None:
        """Until then, the writes made in a capability's scope are not left over: it is about to take them."""
        self._replaying_scopes.discard(scope)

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
        is_overtaken = call.made.cleans_up and call.may_have_written and self._latest_write > call.number
        return is_overtaken and not self.keeps_leftover

    def _may_lend_scope(self, call: Call) -> bool:
        """Its seed gives another call the ids of its own writes, which is safe only while those hold new ones up."""
        if call.outcome != "done":
            return True
        return not self.keeps_leftover and self._state.kept.isdisjoint(call.inner)
