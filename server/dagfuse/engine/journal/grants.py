"""What a person has allowed, and struck, in one run. No I/O."""

import copy
import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from dagfuse.engine.journal.call import digest
from dagfuse.policy import Allowance

GrantKind = Literal["call", "again", "loop", "layer", "allowance"]
"""`again` is for a write that was sent before, which no other kind covers."""
GrantKey = tuple[GrantKind, str, str]


class Template(NamedTuple):
    """Arguments that hold a token for each value that is still to come from an answer."""

    args: dict[str, Any]
    references: Mapping[str, tuple[int, Sequence[Sequence[Any]]]]
    """By token: the grant whose call gives the answer, counted within its question, and the way from that answer."""


class Grant(NamedTuple):
    kind: GrantKind
    tool: str
    subject: str
    """The digest of the call's arguments, or which loop, layer or rule it is. Empty while a template is unfilled."""
    cap: int = 1
    row: int | None = None
    template: Template | None = None

    @classmethod
    def read(cls, fields: Sequence[Any]) -> "Grant":
        grant = cls(*fields)
        if grant.kind in ("call", "again") and grant.subject.startswith("{"):  # 0.1.0 kept the arguments whole
            return grant._replace(subject=digest(grant.subject))
        return grant._replace(template=Template(*grant.template)) if grant.template else grant

    @property
    def key(self) -> GrantKey:
        return self.kind, self.tool, self.subject


def allowance_grant(allowance: Allowance, index: int) -> Grant:
    return Grant("allowance", allowance.rules[index].tool, str(index + 1), allowance.cap(index))


class Grants:
    """A grant's number is its place among all that the run was ever given."""

    def __init__(self) -> None:
        self.rest_of_run = False
        self.allowance: Allowance | None = None
        """A routine's, while it is in force. Its rules are the run's first grants."""
        self.given: list[Grant] = []
        self._sources: dict[int, dict[str, int]] = {}
        self._struck: set[int] = set()
        self._uses: Counter[int] = Counter()
        self._answered_by: dict[int, int] = {}
        self._standing: dict[GrantKey, deque[int]] = {}
        self._unfilled: dict[int, list[int]] = {}
        """By each grant that they refer to."""
        self._due: dict[int, None] = {}
        """Unfilled, with all their answers in."""
        self._in_force_from = 0

    def copy(self) -> "Grants":
        twin = copy.copy(self)
        for name, part in vars(self).items():
            setattr(twin, name, copy.copy(part))
        twin._standing = {key: numbers.copy() for key, numbers in self._standing.items()}
        return twin

    def add(self, grants: Iterable[Grant], struck_rows: Collection[int] = (), *, rest_of_run: bool = False) -> None:
        self.rest_of_run |= rest_of_run
        first = len(self.given)
        for number, grant in enumerate(grants, first):
            self.given.append(grant)
            references = grant.template.references if grant.template else {}
            sources = self._sources[number] = {token: first + source for token, (source, _) in references.items()}
            if grant.row in struck_rows or not self._struck.isdisjoint(sources.values()):
                self._struck.add(number)
            for source in set(sources.values()):
                self._unfilled.setdefault(source, []).append(number)
            if not sources:
                self._standing.setdefault(grant.key, deque()).append(number)

    def allow(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.add(allowance_grant(allowance, index) for index in range(len(allowance.rules)))

    def uses(self) -> Counter[int]:
        return self._uses.copy()

    def revoke_rows(self) -> None:
        """A new list of rows replaces the last, or the allowance. What was struck stays struck."""
        self.allowance = None
        self._in_force_from = len(self.given)
        self._standing = {key: deque(filter(self._is_in_force, numbers)) for key, numbers in self._standing.items()}
        self._due = dict.fromkeys(filter(self._is_in_force, self._due))

    def revoke_all(self) -> None:
        self.rest_of_run = False
        self._struck.clear()
        self.revoke_rows()

    def allot(self, wanted: Iterable[Sequence[GrantKey]]) -> list[int | None]:
        """For each call, a grant under the first of its keys that still has room. Nothing is spent."""
        rooms: dict[GrantKey, Iterator[int]] = {}

        def take(keys: Sequence[GrantKey]) -> int | None:
            found = (next(rooms.setdefault(key, self._room(key)), None) for key in keys)
            return next((number for number in found if number is not None), None)

        return [take(keys) for keys in wanted]

    def spend(self, number: int) -> None:
        self._uses[number] += 1
        standing = self._standing.get(self.given[number].key, deque())
        if self._uses[number] >= self.given[number].cap and number in standing:
            standing.remove(number)

    def refund(self, number: int) -> None:
        """Its call never left."""
        self._uses[number] -= 1
        standing = self._standing.setdefault(self.given[number].key, deque())
        if self._is_in_force(number) and number not in standing:
            standing.appendleft(number)

    def note_answer(self, number: int, call_number: int) -> None:
        self._answered_by[number] = call_number
        waiting = filter(self._is_in_force, self._unfilled.pop(number, ()))
        self._due.update(dict.fromkeys(filter(self._has_its_answers, waiting)))

    def to_fill(self) -> dict[int, dict[str, int]]:
        """The templates that can be filled now, each with the call behind each of its tokens."""
        return {
            number: {token: self._answered_by[source] for token, source in self._sources[number].items()}
            for number in self._due
        }

    def fill(self, number: int, subject: str | None) -> None:
        self._due.pop(number, None)
        if subject is not None:
            self.given[number] = self.given[number]._replace(subject=subject)
            self._standing.setdefault(self.given[number].key, deque()).append(number)

    def is_struck(self, number: int | None) -> bool:
        return number in self._struck

    def has_unspent_strike(self, tool: str) -> bool:
        """Among the latest rows."""
        return any(number >= self._in_force_from for number in self._unspent_strikes(tool))

    def strikes_with_their_source(self, tool: str) -> list[int]:
        """Unspent rows that were to use the answer of a call that has now been skipped."""
        return [
            number
            for number in sorted(self._unspent_strikes(tool))
            if self._has_its_answers(number) and not self._struck.isdisjoint(self._sources[number].values())
        ]

    def _unspent_strikes(self, tool: str) -> Iterator[int]:
        return (number for number in self._struck if not self._uses[number] and self.given[number].tool == tool)

    def _has_its_answers(self, number: int) -> bool:
        return all(source in self._answered_by for source in self._sources[number].values())

    def _is_in_force(self, number: int) -> bool:
        return number >= self._in_force_from or number in self._struck

    def _room(self, key: GrantKey) -> Iterator[int]:
        for number in self._standing.get(key, ()):
            yield from itertools.repeat(number, self.given[number].cap - self._uses[number])
