"""Substring search with no extension: an index of words, and a vocabulary that is small enough to scan.

A search finds the words that contain each of its pieces, then the traces that have those words. Numbers and very long
runs of letters are cut into overlapping windows, so that ids do not swell the vocabulary.
"""

import re

from dagfuse.store.storable import storable_text

SEARCHED_CHARS = 2000
_RUN = re.compile(r"[^\W\d_]+|\d+|\S")


def fold(text: str) -> str:
    return storable_text(text[:SEARCHED_CHARS]).casefold()


def words_of(folded: str) -> list[str]:
    words: set[str] = set()
    for run in _RUN.findall(folded):
        width, stride = _window(run)
        words.update(run[start : start + width] for start in range(0, max(len(run) - width, 0) + stride, stride))
    return sorted(words)


def pieces_of(folded: str) -> list[str]:
    """Text that contains `folded` has, for each of these, a word that contains it."""
    pieces: set[str] = set()
    for run in _RUN.findall(folded):
        width, stride = _window(run)
        length = width - stride + 1
        pieces.update(run[start : start + length] for start in range(max(len(run) - length, 0) + 1))
    return sorted(pieces, key=lambda piece: (-len(piece), piece))


def _window(run: str) -> tuple[int, int]:
    """Its width, and the distance from one to the next."""
    return (3, 1) if run.isdecimal() else (24, 12)
