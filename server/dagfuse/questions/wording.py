"""Words a question as plain text."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dagfuse.models.approval import AskedCall, Difference, Question
from dagfuse.questions.rows import RowGroup, group_rows, own_warnings
from dagfuse.questions.values import printable, shown


class Room(NamedTuple):
    """How much of a question is written out. Each tool has its share, so that a long list hides no other tool."""

    chars: float
    difference_lines: float


WHOLE = Room(math.inf, math.inf)
FOR_A_FORM = Room(12_000, 40)
FOR_A_MODEL = Room(2_000, 0)

_LOOP_CALLS_SHOWN = 20
_SAME_ROWS_LISTED = 5
_DIFFERENCE_LINE_CHARS = 300
_LEFT_OUT = "not shown"

Mask = Callable[[Any], Any]


def word_question(question: Question, room: Room, mask: Mask = lambda value: value, *, asks: bool = True) -> str:
    """`mask` is applied to arguments before they are cut. A rehearsal that `asks` nothing is only a list."""
    if question.layer is not None and not question.notes:  # 0.1.0 described a layer only in the message
        return question.message
    words = _Wording(room, mask)
    parts = [[f"The agent says: {words.value(question.intent)}"] if question.intent else []]
    parts.append([printable(note) for note in question.notes or ()])
    if question.leftover:
        parts.append(words.leftover(question.leftover))
    has_rows = any(call.row for call in question.calls)
    if has_rows:
        parts += words.rows(question.calls, "dagfuse asks to make" if asks else "The program would make")
    elif question.calls:
        parts.append(["dagfuse asks to call:", *words.layer_calls(question.calls)])
    elif not asks:
        parts.append(["The program would make no write."])
    ending = list(outlook(question, asks)) if has_rows or not asks else []
    if room is not WHOLE and any(_LEFT_OUT in line for part in parts for line in part):
        where = "`dagfuse approve` and the dashboard show" if asks else "`dagfuse run --rehearse` shows"
        ending.append(f"{where} everything.")
    parts.append([*ending, "Allow this?"] if asks else ending)
    return "\n\n".join("\n".join(part) for part in parts if part)


def outlook(question: Question, asks: bool = True) -> Iterator[str]:
    if failure := question.failure:
        place = f" at line {failure.line}" if failure.line else ""
        when, cause = "after that " if question.calls else "", " ".join(failure.message[:400].split())
        yield f"WARNING: {when}the program FAILS{place}: {printable(cause)}"
    elif not question.complete:
        yield "More may follow. dagfuse would ask again." if asks else "More may follow."
    elif asks:
        yield "That is the whole job. Any other write would ask again."


class _Wording:
    def __init__(self, room: Room, mask: Mask) -> None:
        self._room = room
        self._mask = mask

    def value(self, value: Any) -> str:
        return shown(self._mask(value), whole=self._room is WHOLE)

    def rows(self, calls: Sequence[AskedCall], opening: str) -> list[list[str]]:
        groups = group_rows(calls)
        count = "1 call" if len(calls) == 1 else f"{len(calls):,} calls"
        parts = [[f"{opening} {count}: {_tally(groups)}."]]
        return parts + [self._group(group, self._room.chars / len(groups)) for group in groups]

    def leftover(self, calls: Sequence[AskedCall]) -> list[str]:
        groups = group_rows(calls)
        lines = [
            f"The program has taken another course, and may repeat or undo what it sent before: {_tally(groups)}.",
            "These are left over. They stand, and only a row marked AGAIN sends one of them again:",
        ]
        for group in groups:
            texts = ([f"- {printable(call.tool)} {self.value(call.args)}{_doubt(call)}"] for call in group.calls)
            kept, count = _fitting(texts, self._room.chars / 4 / len(groups))
            lines += kept
            if count < len(group.calls):
                lines.append(f"- [{len(group.calls) - count:,} more of {printable(group.tool)} {_LEFT_OUT}]")
        return lines

    def layer_calls(self, calls: Sequence[AskedCall]) -> list[str]:
        # A cap speaks for the calls under it.
        most = math.inf if self._room is WHOLE else _LOOP_CALLS_SHOWN
        listed = [call for index, call in enumerate(calls) if index < most or not call.within_cap]
        room = self._room.chars if self._room is FOR_A_MODEL else math.inf
        lines, count = _fitting(([f"- {self._layer_call(call)}", *_warnings(call, "  ")] for call in listed), room)
        if count < len(listed):
            lines.append(f"- [{len(listed) - count} more {_LEFT_OUT}]")
        return lines + (
            [f"- and {len(calls) - len(listed)} more within those caps"] if len(listed) < len(calls) else []
        )

    def _layer_call(self, call: AskedCall) -> str:
        tool, args = printable(call.tool), self.value(call.args)
        if call.within_cap:
            return f"{tool}, within that cap, with {args}"
        if call.cap is None:
            return f"{tool} with {args}{marks(call)}"
        times = f"{tool}, up to {call.cap} {'time' if call.cap == 1 else 'times'} with any arguments"
        return times if call.args is None else f"{times}, first with {args}"

    def _group(self, group: RowGroup, chars: float) -> list[str]:
        head = printable(group.tool) + (f", each with {self.value(group.common)}" if group.common else "")
        shared = group.common_warnings()
        # Rows that need a closer look are the last to be left out.
        ranked = sorted(group.calls, key=lambda call: not (call.in_doubt or call.again or own_warnings(call, shared)))
        _, count = _fitting((self._row(group, call, shared) for call in ranked), chars)
        kept = sorted(ranked[:count], key=lambda call: call.row or 0)
        lines = [head, *(f"  WARNING, for each: {printable(warning)}" for warning in shared)]
        first, last = group.calls[0].row or 0, group.calls[-1].row or 0
        if len(group.calls) == last - first + 1 > _SAME_ROWS_LISTED and all(
            self._row(group, call, shared) == [f"  {call.row}. the same"] for call in group.calls
        ):
            return [*lines, f"  {first}-{last}. the same"]
        lines += (line for call in kept for line in self._row(group, call, shared))
        if rest := ranked[count:]:
            lines.append(f"  [{len(rest):,} more {_LEFT_OUT}, up to row {max(call.row or 0 for call in rest)}]")
        return lines

    def _row(self, group: RowGroup, call: AskedCall, shared: Sequence[str]) -> list[str]:
        args, differences = group.own_args(call), call.differences or ()
        if self._room is FOR_A_FORM:
            for difference in differences:
                args = _replaced(args, difference.path, "‹changed as below›")
        lines = [f"  {call.row}. {self.value(args) if args or not group.common else 'the same'}{marks(call)}"]
        lines += _warnings(call, "     ", shared)
        if self._room.difference_lines:
            lines += (line for difference in differences for line in self._difference(difference))
        return lines

    def _difference(self, difference: Difference) -> Iterator[str]:
        name = printable(".".join(map(str, difference.path)))
        if not difference.lines:
            yield f"     {name} is the text of {printable(difference.source)}, unchanged"
            return
        yield f"     {name} is the text of {printable(difference.source)}, with these changes:"
        for count, line in enumerate(difference.lines):
            if count >= self._room.difference_lines:
                yield f"     [{len(difference.lines) - count:,} more lines {_LEFT_OUT}]"
                return
            if self._room is not WHOLE and len(line) > _DIFFERENCE_LINE_CHARS:
                line = f"{line[:_DIFFERENCE_LINE_CHARS]} [{len(line) - _DIFFERENCE_LINE_CHARS} characters {_LEFT_OUT}]"
            yield f"     | {printable(line)}"


def _fitting(entries: Iterable[list[str]], chars: float) -> tuple[list[str], int]:
    """The lines of as many entries as there is room for, but at least one, and how many that is."""
    lines: list[str] = []
    count = 0
    for entry in entries:
        chars -= sum(map(len, entry))
        if count and chars < 0:
            break
        lines += entry
        count += 1
    return lines, count


def _tally(groups: Sequence[RowGroup]) -> str:
    return ", ".join(f"{len(group.calls):,} × {printable(group.tool)}" for group in groups)


def marks(call: AskedCall) -> str:
    if call.in_doubt:
        return " AGAIN (it was sent before and may have taken effect)"
    if call.again:
        return " AGAIN (it was done before, but must now follow the calls above)"
    return " (allowed by your rules)" if call.allowed else ""


def _doubt(call: AskedCall) -> str:
    return " (outcome unknown)" if call.in_doubt else ""


def _warnings(call: AskedCall, margin: str, shared: Sequence[str] = ()) -> list[str]:
    return [f"{margin}WARNING: {printable(warning)}" for warning in own_warnings(call, shared)]


def _replaced(value: Any, path: Sequence[str | int], text: str) -> Any:
    if not path:
        return text
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], text)
    return copy
