"""What `discover` shows first, or leaves out, whatever the ranking says."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from dagfuse.learning.ranking.words import spoken, words
from dagfuse.models.capability import Capability
from dagfuse.upstream import Tool

# In the units of a capability's score, where the same intent scores 20 more than an unrelated one.
_NAMED = 4.0
_EACH_DOUBLING_OF_USE = 2.0
_MOST_FOR_USE = 4.0

_SAME_WORDS = 0.6
_IDENTIFIER = re.compile(r"\b\w+(?:[_.:-]\w+)+|\b[A-Za-z][a-z0-9]*(?:[A-Z][a-z0-9]+)+")
_MAX_CHARS = 2000


class ToolNames:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = defaultdict(list)
        for tool in tools:
            for name in {spoken(tool.name), spoken(tool.id), f"mcp {spoken(tool.id)}", spoken(tool.call)}:
                self._tools[name].append(tool)

    def asked_for(self, query: str) -> list[Tool]:
        """By the whole query, or by a word of it that is spelt as code: `read_file`, `fs:read`, `mcp.fs.readFile`."""
        names = [query[:_MAX_CHARS], *_IDENTIFIER.findall(query[:_MAX_CHARS])]
        return list(dict.fromkeys(tool for name in names for tool in self._tools.get(spoken(name), ())))


def preference(saved: Capability, successes: Mapping[str, int]) -> float:
    """Enough to put a named or reused capability above one-offs that fit as well, but not above a far better fit."""
    return _NAMED * saved.is_named + min(_EACH_DOUBLING_OF_USE * math.log2(successes.get(saved.hash, 1)), _MOST_FOR_USE)


def without_near_copies(capabilities: Iterable[Capability]) -> Iterator[Capability]:
    """A near-copy has no name, and the tools and most of the intent's words of one before it."""
    shown: list[tuple[set[str], frozenset[str]]] = []
    for saved in capabilities:
        tools, said = set(saved.tools_used), _words_of(saved.intent[:_MAX_CHARS])
        is_copy = any(
            tools == their_tools and len(said & theirs) >= _SAME_WORDS * len(said | theirs)
            for their_tools, theirs in shown
        )
        if saved.is_named or not is_copy:
            shown.append((tools, said))
            yield saved


@functools.lru_cache(20_000)  # a query may pass over thousands of copies
def _words_of(intent: str) -> frozenset[str]:
    return frozenset(words(intent))
