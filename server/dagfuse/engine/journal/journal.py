"""Where every change to a run is made: as an entry, which changes the state now and is committed later."""

from collections import deque
from collections.abc import AsyncIterable

from dagfuse.engine.journal.entries import Begun, Called, Entry, Finished, read_page
from dagfuse.engine.journal.spool import Spool
from dagfuse.engine.journal.state import RunState

_MAY_BE_LARGE: dict[type, tuple[str, ...]] = {Called: ("args",), Finished: ("answer_json", "raw_json")}


class Journal:
    def __init__(self, state: RunState, spool: Spool) -> None:
        self.state = state
        self.spool = spool
        self.uncommitted: deque[tuple[Entry, int]] = deque()
        """Each with the size of its arguments or answer."""

    @classmethod
    def begin(cls, begun: Begun) -> "Journal":
        journal = cls(RunState(begun), Spool())
        journal.record(begun)
        return journal

    @classmethod
    async def read(cls, pages: AsyncIterable[str]) -> "Journal | None":
        journal = None
        async for page in pages:
            for entry in read_page(page):
                if isinstance(entry, Begun):
                    journal = cls(RunState(entry), Spool())
                assert journal is not None
                journal.state.apply(journal._spooled(entry))
        return journal

    def fork(self) -> "Journal":
        """One to try things on. Nothing commits it."""
        return Journal(self.state.copy(), self.spool)

    def record(self, entry: Entry) -> None:
        chars_before = self.spool.total_chars
        entry = self._spooled(entry)
        self.state.apply(entry)
        self.uncommitted.append((entry, self.spool.total_chars - chars_before))

    def _spooled(self, entry: Entry) -> Entry:
        for name in _MAY_BE_LARGE.get(type(entry), ()):
            value = getattr(entry, name)
            if isinstance(value, (str, dict)) and (kept := self.spool.keep(value)) is not value:
                entry = entry._replace(**{name: kept})  # type: ignore[arg-type]
        return entry
