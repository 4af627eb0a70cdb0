"""Where a program reads the clock, however it spells that."""

import re

from dagfuse.compiler.parse.syntax import Syntax, link_key, parts
from dagfuse.compiler.resolve.aliases import Aliases
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Keys

_CLOCKS: tuple[Keys, ...] = (
    ("Date", "now"),
    ("performance", "now"),
    ("Temporal", "Now"),
    *(("console", method) for method in ("time", "timeLog", "timeEnd")),
)
_FORMATTER = ("Intl", "DateTimeFormat")
_FORMATS_THE_PRESENT = re.compile(r"\.format(?:ToParts)?\(\s*\)")
_TRANSPARENT = ("member_expression", "subscript_expression", "parenthesized_expression")
_MENTIONS = ("Date", "performance", "Temporal", "timeLog", "timeEnd")


def clock_readings(names: Names) -> dict[int, bool]:
    """By the offset of the name that each starts with, whether it is made there and then.

    If not, the clock is handed on, as in `{ now: Date.now }`, and any call may read it.
    """
    if not any(word in names.text for word in _MENTIONS):
        return {}
    clocks = (*_CLOCKS, _FORMATTER) if _FORMATS_THE_PRESENT.search(names.text) else _CLOCKS
    aliases = Aliases(names, {"globalThis": (), **{str(clock[0]): clock[:1] for clock in clocks}})
    readings = {}
    for name, _ in names.references:
        if (path := aliases.of_symbol(names.symbols[name.start_byte])) is None:
            continue
        node = name
        while (user := node.parent) and user.type in _TRANSPARENT and parts(user)[0] == node:
            path += () if user.type == "parenthesized_expression" else (link_key(user, names.text),)
            node = user
        if user and any(_may_be(path, clock) for clock in clocks) and not _is_harmless(path, node, user):
            readings[name.start_byte] = _is_called(node, user) and path != _FORMATTER
    return readings


def _may_be(path: Keys, clock: Keys) -> bool:
    """Whether it leads to that clock, or into it."""
    return all(key in (None, wanted) for key, wanted in zip(path, clock, strict=False))


def _is_called(node: Syntax, user: Syntax) -> bool:
    return user.type in ("call_expression", "new_expression") and parts(user)[0] == node


def _is_harmless(path: Keys, node: Syntax, user: Syntax) -> bool:
    """`x instanceof Date`, `typeof Date` and `new Date(text)`."""
    if user.type == "new_expression" and path == ("Date",) and _is_called(node, user):
        arguments = user.child_by_field_name("arguments")
        return arguments is not None and any(value.type != "spread_element" for value in parts(arguments))
    return user.type in ("binary_expression", "unary_expression") and any(
        child.type in ("instanceof", "typeof") for child in user.children
    )
