"""Words a question so that no argument can pass for something else."""

import json
from collections.abc import Sequence
from typing import Any

from dagfuse.models.approval import AskedCall

_STRING_CHARS = 400
_LIST_ITEMS = 20
_OBJECT_KEYS = 100
_DEPTH = 6
_LOOP_CALLS_SHOWN = 20


def word_question(calls: Sequence[AskedCall], layers: Sequence[str], loop: str | None, last_result: str | None) -> str:
    lines = []
    if layers:
        lines += [f"dagfuse is about to run {printable(layer)}." for layer in layers]
        if last_result is not None:
            lines.append(f"The last layer gave: {last_result}")
    if calls:
        lines.append(f"dagfuse asks to call, at the loop {printable(loop)}:" if loop else "dagfuse asks to call:")
        lines += _call_lines(calls)
    return "\n".join([*lines, "Allow this?"])


def _call_lines(calls: Sequence[AskedCall]) -> list[str]:
    lines: list[str] = []
    left_out = 0
    for call in calls:
        # A cap speaks for the calls under it. Any other call is always shown.
        if call.within_cap and len(lines) >= _LOOP_CALLS_SHOWN:
            left_out += 1
        else:
            lines.append(f"- {_call_line(call)}")
    return [*lines, f"- and {left_out} more within those caps"] if left_out else lines


def _call_line(call: AskedCall) -> str:
    tool = printable(call.tool)
    if call.in_doubt:
        return f"{tool} AGAIN (it was sent before and may have taken effect) with {shown(call.args)}"
    if call.within_cap:
        return f"{tool}, within that cap, with {shown(call.args)}"
    if call.cap is None:
        return f"{tool} with {shown(call.args)}"
    times = f"{tool}, up to {call.cap} {'time' if call.cap == 1 else 'times'} with any arguments"
    return times if call.args is None else f"{times}, first with {shown(call.args)}"


def shown(value: Any, depth: int = 0) -> str:
    """One line of JSON. Each value is cut by itself and says so, so that a long one hides no other."""
    if isinstance(value, str):
        if len(value) <= _STRING_CHARS:
            return _quoted(value)
        half = _STRING_CHARS // 2
        return f"{_quoted(value[:half])} [{len(value) - 2 * half} characters not shown] {_quoted(value[-half:])}"
    if not isinstance(value, list | dict):
        return json.dumps(value)
    room = 0 if depth >= _DEPTH else _OBJECT_KEYS if isinstance(value, dict) else _LIST_ITEMS
    if isinstance(value, dict):
        parts = [f"{shown(key)}: {shown(item, depth + 1)}" for key, item in list(value.items())[:room]]
    else:
        parts = [shown(item, depth + 1) for item in value[:room]]
    if len(value) > room:
        parts.append(f"[{len(value) - room} more not shown]")
    return f"{{{', '.join(parts)}}}" if isinstance(value, dict) else f"[{', '.join(parts)}]"


def _quoted(text: str) -> str:
    return printable(json.dumps(text, ensure_ascii=False))


def printable(text: str) -> str:
    """Escapes control, bidirectional and other invisible characters."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else json.dumps(char)[1:-1] if char != "\x7f" else r"\u007f" for char in text
    )
