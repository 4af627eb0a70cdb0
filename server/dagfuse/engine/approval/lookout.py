"""Looks ahead for a routine's run, so that one which would go beyond its allowance stops before it has begun.

It only decides when to ask. Each real call still needs room in the allowance at the gate.
"""

from collections.abc import Sequence

from dagfuse.engine.approval.proposal import Proposal
from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.journal import entries
from dagfuse.engine.journal.journal import Journal
from dagfuse.models.capability import Capability
from dagfuse.policy import Policy
from dagfuse.upstream import Upstreams


class Lookout:
    """One for each attempt. It does nothing for a run that has no allowance."""

    def __init__(self, journal: Journal, policy: Policy, upstreams: Upstreams) -> None:
        self._journal, self._state = journal, journal.state
        self._policy = policy
        self._upstreams = upstreams
        self._passed = 0
        self._foreseen = 0

    def check_capabilities(self, calls: Sequence[CheckedCall]) -> None:
        """A name can come to stand for other code, which nobody has approved."""
        if (routine := self._state.routine) and self._state.grants.allowance:
            for one in calls:
                if isinstance(one.found, Capability) and one.found.hash not in routine.capabilities:
                    why = f"{one.tool} is not a capability that the routine was approved with"
                    self._journal.record(entries.Disallowed(why))

    def must_rehearse(self, calls: Sequence[CheckedCall]) -> bool:
        """Before an attempt's first write, and when the writes go past where the last rehearsal could see."""
        return bool(self._state.grants.allowance and self._passed + _writes(calls) > self._foreseen)

    def note_passed(self, calls: Sequence[CheckedCall]) -> None:
        if self._state.grants.allowance:
            self._passed += _writes(calls)

    def accepts(self, proposal: Proposal) -> bool:
        """If it does not, the proposal's notes say why."""
        routine, grants = self._state.routine, self._state.grants
        if routine is None or grants.allowance is None:
            return False
        tools, used = self._upstreams.known_tools(), grants.uses()
        if objection := grants.allowance.objection(proposal.calls, tools, self._policy, used):
            proposal.notes[:0] = [
                f"The routine {routine.name} needs a person: {objection}.",
                "A yes is for this run alone. For later runs, change the routine's allowance.",
            ]
            return False
        # A loop that no rehearsal can see through is rehearsed ever less often, and not once for each write.
        self._foreseen = self._passed + max(len(proposal.calls), self._passed)
        return True


def _writes(calls: Sequence[CheckedCall]) -> int:
    return sum(one.kind == "write" for one in calls)
