"""The reads that an attempt makes again, because their answers may have gone out of date. No I/O."""

from collections import deque
from collections.abc import Iterable

from dagfuse.engine.journal.call import Call, CallKey, Stage
from dagfuse.engine.journal.state import RunState


def reads_since_last_write(state: RunState) -> list[Call]:
    """No write was made from them. One that only cleaned up after a failure does not count."""
    standing = [call for call in state.calls.values() if call.stage in (Stage.ANSWERED, Stage.IN_DOUBT)]
    writes = (call.number for call in standing if call.may_have_written and not call.made.cleans_up)
    last_write = max(writes, default=-1)
    reads = {call.number for call in standing if call.number > last_write and call.made.kind != "write"}
    # A capability's answer would hide its reads. It runs again, and takes its writes over.
    return [call for call in standing if not reads.isdisjoint((call.number, *call.inner))]


class Rereads:
    def __init__(self, earlier: Iterable[Call] = ()) -> None:
        self.changed: list[str] = []
        """The tool of each read that has given another answer this time."""
        self._earlier: dict[CallKey, deque[Call]] = {}
        self._repeated: dict[int, Call] = {}
        self._is_comparing = True
        for call in earlier:
            if call.made.kind == "read":
                self._earlier.setdefault(call.key, deque()).append(call)

    def earlier_place(self, call: Call) -> int | None:
        """If this new call makes one of them again: the place that its answer had."""
        if not self._earlier or not (earlier := self._earlier.get(call.key)):
            return None
        self._repeated[call.number] = earlier.popleft()
        return self._repeated[call.number].place

    def note_answer(self, call: Call) -> None:
        earlier = self._repeated.pop(call.number, None)
        if self._is_comparing and earlier and (earlier.answer_json, earlier.error) != (call.answer_json, call.error):
            self.changed.append(call.tool)

    def take_changed(self) -> list[str]:
        changed, self.changed = self.changed, []
        return changed

    def stop_comparing(self) -> None:
        """Once the attempt writes, another answer may be its own doing."""
        self._is_comparing, self.changed = False, []
