"""What a person has allowed in one run."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

GrantKind = Literal["call", "again", "loop", "layer"]


class Grant(NamedTuple):
    kind: GrantKind
    """`again` is for a write of unknown outcome, which no other grant covers."""
    tool: str
    subject: str
    """The call's arguments as JSON, or which loop or layer it is."""
    cap: int = 1


class Grants:
    def __init__(self) -> None:
        self.rest_of_run = False
        self._given: list[Grant] = []
        self._uses: Counter[int] = Counter()
        self._standing: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)

    def add(self, grants: Iterable[Grant], rest_of_run: bool) -> None:
        self.rest_of_run |= rest_of_run
        for grant in grants:
            self._standing[grant.kind, grant.tool, grant.subject].append(len(self._given))
            self._given.append(grant)

    def revoke_all(self) -> None:
        self.rest_of_run = False
        self._standing.clear()

    def find(self, wanted: Grant) -> int | None:
        """The number of a grant that still has room for what is wanted."""
        numbers = self._standing.get((wanted.kind, wanted.tool, wanted.subject), ())
        return next((number for number in numbers if self._uses[number] < self._given[number].cap), None)

    def count_use(self, number: int, change: int = 1) -> None:
        self._uses[number] += change
