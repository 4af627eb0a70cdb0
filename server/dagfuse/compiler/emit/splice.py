"""Puts text around stretches of a program. Stretches nest, as syntax does, and nothing of the program is taken away."""

import re
from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

from dagfuse.compiler.parse.text import Edit

_DEEPEST_NEST = 16
_LINE_COMMENT = re.compile(r"(?://|<!--|-->)[^\r\n\u2028\u2029]*")


class Rank(IntEnum):
    """Of wrappers around the very same stretch, the one with the lower rank is outside."""

    BODY = 0
    STATEMENT = 1
    RESULT = 2
    MARK = 3
    OPERAND = 4
    VALUE = 5
    INNERMOST = 6


class _Wrapper(NamedTuple):
    start: int
    end: int
    rank: Rank
    before: str
    after: str


class Wrappers:
    def __init__(self, text: str, hook: str) -> None:
        self._text, self._hook = text, hook
        self._plain: list[_Wrapper] = []
        self._taps: defaultdict[int, list[_Wrapper]] = defaultdict(list)

    def wrap(self, start: int, end: int, rank: Rank, before: str, after: str) -> None:
        self._plain.append(_Wrapper(start, end, rank, before, after))

    def tap(self, start: int, end: int, rank: Rank, before: str, after: str) -> None:
        """A wrapper whose hook gives the value back, and leaves it in `last`."""
        self._taps[start].append(_Wrapper(start, end, rank, before, after))

    def is_tapped(self, start: int) -> bool:
        return start in self._taps

    def _unnested(self, taps: list[_Wrapper]) -> list[_Wrapper]:
        """`f(g(a + b) + c)` becomes `(g(a + b), f(last + c))`: V8's parser recurses on the first form.

        The taps start at one place, so each is the first thing that the next evaluates, and nothing can come between
        the setting of `last` and its use.
        """
        taps.sort(key=lambda tap: (tap.end, -tap.rank))
        befores = [f" {self._hook}.pass(({taps[0].before}"] + [""] * (len(taps) - 1)
        afters = [f",{tap.before}{self._hook}.last" for tap in taps[1:]] + ["))"]
        joined = zip(taps, befores, afters, strict=True)
        return [tap._replace(before=before, after=tap.after + after) for tap, before, after in joined]

    def edits(self) -> list[Edit]:
        wrappers = self._plain.copy()
        for taps in self._taps.values():
            wrappers += self._unnested(taps) if len(taps) > _DEEPEST_NEST else taps
        # At one offset: first what closes, from the inside out, then what opens, from the outside in.
        pieces = [(start, 1, -end, +rank, before) for start, end, rank, before, _ in wrappers]
        pieces += [(end, 0, -start, -rank, after) for start, end, rank, _, after in wrappers]
        # tree-sitter counts a comment after a block as part of it, and text put at a comment's end would be lost in it.
        if comment_ends := {found.end() for found in _LINE_COMMENT.finditer(self._text)}:
            pieces += [(end, -1, 0, 0, "\n") for end in comment_ends & {wrapper.end for wrapper in wrappers}]
        pieces.sort()
        return [(piece[0], piece[0], piece[4]) for piece in pieces]
