"""A long list, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    entries: Sequence[T]
    number: int
    last: int
    offset: int
    total: int


def page_of(entries: Sequence[T], number: int, size: int) -> Page[T]:
    """A number past either end gives the page at that end."""
    last = max(1, -(-len(entries) // size))
    number = min(max(number, 1), last)
    offset = (number - 1) * size
    return Page(entries[offset : offset + size], number, last, offset, len(entries))
