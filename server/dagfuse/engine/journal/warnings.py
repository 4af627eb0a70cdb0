"""What a resumed run's reply says where its writes are not those of one plain run of the program."""

from collections import Counter
from collections.abc import Iterable

from dagfuse.engine.journal.call import Call
from dagfuse.engine.journal.entries import Warned


def out_of_order(call: Call) -> Warned:
    return Warned(
        f"Writes took effect in another order than the program makes them: {call.tool} was sent in an earlier "
        "attempt, and not again. If it was to follow or undo a write that was sent since, that is still to be done."
    )


def left_over(calls: Iterable[Call]) -> Warned:
    counts = ", ".join(f"{count} × {tool}" for tool, count in Counter(call.tool for call in calls).items())
    return Warned(
        f"An earlier attempt sent writes that this one did not make: {counts}. "
        "Nothing has undone them, so check that they do not undo the job. The trace lists them."
    )
