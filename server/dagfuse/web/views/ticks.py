"""Which rows of a question a person has ticked, carried from page to page in its form.

A form says only what is ticked: the boxes of its page, and in `kept` the rows of other pages. So whatever is lost on
the way strikes a row, and never sends one.
"""

import itertools
import re
from collections.abc import Iterable, Mapping

from dagfuse.models.approval import Question

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def unticked_rows(question: Question, form: Mapping[str, str]) -> set[int]:
    """A form without `kept` has no boxes."""
    rows = {call.row for call in question.calls if call.row} if "kept" in form else set()
    count = len(rows)
    for found in filter(None, map(_RANGE.fullmatch, set(form.get("kept", "").split()))):
        rows.difference_update(range(int(found[1]), min(int(found[2] or found[1]), count) + 1))
    return {row for row in rows if f"row-{row}" not in form}


def ticked_reads(form: Mapping[str, str]) -> list[str]:
    return [tool for name, tool in form.items() if name.startswith("read-")]


def ranges(rows: Iterable[int], separator: str = ", ") -> str:
    """As in "2, 5-7"."""
    runs = itertools.groupby(enumerate(sorted(rows)), key=lambda pair: pair[1] - pair[0])
    spans = ([row for _, row in run] for _, run in runs)
    return separator.join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
