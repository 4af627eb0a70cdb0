"""The linear probe: a learned offset to each tool's embedding, and to its weight on each word that intents use."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagfuse.learning.arrays import Floats, Indices, unit
from dagfuse.learning.ranking.tool_index import Query

TEXT_TRUST = 0.55
_MAX_WORDS = 2500

Bag = tuple[Indices, Floats]
"""The places of a text's words in a vocabulary, and their weights."""


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    rarity: Floats

    @classmethod
    def of(cls, texts: Sequence[Collection[str]]) -> "Vocabulary":
        common = Counter(word for text in texts for word in sorted(set(text))).most_common(_MAX_WORDS)
        rarity = np.array([math.log(1 + len(texts) / count) for _, count in common], np.float32)
        return cls([word for word, _ in common], rarity)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def bag(self, text: Collection[str]) -> Bag:
        known = np.array(sorted({self._places[word] for word in text if word in self._places}), np.intp)
        return known, unit(self.rarity[known])


@dataclass(frozen=True)
class LinearProbe:
    vocabulary: Vocabulary
    offsets: Floats
    """A row for each dimension of the embedding and for each word; a column for each tool."""

    def scores(self, query: Query) -> Floats:
        used, weights = self.vocabulary.bag(query.words)
        by_meaning, by_word = np.split(self.offsets, [len(query.vector)])
        learned: Floats = query.vector @ by_meaning + weights @ by_word[used]
        return TEXT_TRUST * query.text_scores + learned
