"""How like an intent each capability is, by meaning and by words."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dagfuse.learning.arrays import Floats, Indices
from dagfuse.learning.ranking.steps import Path

_NOWHERE = np.zeros(0, np.intp)


@dataclass(frozen=True)
class IndexedCapability:
    """A capability, as ranking sees it."""

    path: Path
    keywords: list[str]
    vector: Floats


@dataclass(frozen=True)
class CapabilityIndex:
    vectors: Floats
    holders: Mapping[str, Indices] = field(default_factory=dict)
    """For each word, the capabilities that have it."""

    def extended(self, capabilities: Sequence[IndexedCapability]) -> "CapabilityIndex":
        added = defaultdict(list)
        for place, saved in enumerate(capabilities, len(self.vectors)):
            for word in set(saved.keywords):
                added[word].append(place)
        grown = {word: np.append(self.holders.get(word, _NOWHERE), places) for word, places in added.items()}
        vectors = np.vstack([self.vectors, *(saved.vector for saved in capabilities)])
        return CapabilityIndex(vectors, {**self.holders, **grown})

    def overlap(self, keywords: Collection[str]) -> Floats:
        """The share of the keywords that each capability has, from 0 to 1."""
        distinct = set(keywords)
        shared = np.zeros(len(self.vectors), np.float32)
        for word in distinct:
            shared[self.holders.get(word, _NOWHERE)] += 1 / len(distinct)
        return shared
