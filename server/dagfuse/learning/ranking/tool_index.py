"""Scores tools against an intent from their text alone. Whatever is learned is added to this."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dagfuse.learning.arrays import Floats, log_softmax, softmax, standardised, unit
from dagfuse.learning.ranking.bm25 import Bm25
from dagfuse.learning.ranking.intent import IMPLIED_STEPS, Intent
from dagfuse.learning.ranking.tool_text import ToolText
from dagfuse.learning.ranking.words import words

# The weight of each kind of evidence, in logits.
_WHOLE = 1.4
_PHRASE = 0.5
_KEYWORDS = 1.3
_NEIGHBOURS = 0.4
_KEYWORDS_ALONE = 6.0

_DOUBT_WITHOUT_WORDS = 0.1
_LAST_LATIN_LETTER = "\u024f"
_HEADLINE_SHARE = 0.5
_NEIGHBOUR_TEMPERATURE = 0.05
_IMPLIED_STEP_SHARE = 0.3


def passages(tools: Sequence[ToolText]) -> list[str]:
    """The texts whose vectors an index over `tools` needs."""
    return [*IMPLIED_STEPS, *(text for pair in _passage_pairs(tools) for text in pair)]


def _passage_pairs(tools: Sequence[ToolText]) -> list[tuple[str, str]]:
    several_servers = len({tool.server for tool in tools}) > 1
    return [tool.passages(with_server=several_servers) for tool in tools]


@dataclass(frozen=True)
class Query:
    """An intent with what the tools' text says of it. Its phrases, which are large, have done their work."""

    vector: Floats
    """Empty where there is no embedding model."""
    keywords: list[str]
    words: list[str]
    text_scores: Floats
    closeness: float


class ToolIndex:
    def __init__(self, tools: Sequence[ToolText], vectors: Mapping[str, Floats] | None) -> None:
        """Without `vectors`, which maps each of `passages(tools)` to its embedding, scores are BM25's."""
        self.tools = tools
        self.places = {tool.id: place for place, tool in enumerate(tools)}
        self.bm25 = Bm25([tool.keywords() for tool in tools])
        self.vectors: Floats = np.zeros((len(tools), 0), np.float32)
        if not vectors or not tools:
            return
        full, headlines = np.array([[vectors[text] for text in pair] for pair in _passage_pairs(tools)]).swapaxes(0, 1)
        self.vectors = unit((1 - _HEADLINE_SHARE) * full + _HEADLINE_SHARE * headlines)
        likeness = self.vectors @ self.vectors.T
        np.fill_diagonal(likeness, -1)
        self._neighbours = softmax(likeness / _NEIGHBOUR_TEMPERATURE)
        self._steps = {
            step: log_softmax(self._evidence(vectors[step], vectors[step][None], words(step))) for step in IMPLIED_STEPS
        }

    def query(self, intent: Intent) -> Query:
        vector = np.zeros(0, np.float32) if intent.embedding is None else intent.embedding.whole
        scores = self.scores(intent).astype(np.float32)
        return Query(vector, intent.keywords, intent.all_words, scores, self.closeness(intent))

    def scores(self, intent: Intent) -> Floats:
        """A logit for each tool."""
        if intent.embedding is None:
            return _KEYWORDS_ALONE * self.bm25.scores(intent.keywords)
        own = self._evidence(intent.embedding.whole, intent.embedding.phrases, intent.keywords)
        # A task stays among related tools, so a tool gains from the scores of those most like it.
        scores = log_softmax(own + _NEIGHBOURS * (self._neighbours @ own))
        for step in intent.implied_steps:
            scores = np.logaddexp(scores, self._steps[step] + math.log(_IMPLIED_STEP_SHARE))
        return scores

    def closeness(self, intent: Intent) -> float:
        """How near the nearest tool is, from 0 to 1. Unlike a score, it does not depend on the other tools."""
        if intent.embedding is None:
            return float(self.bm25.overlap(intent.keywords).max())
        # Among hundreds of tools, one is always somewhat near by chance.
        doubt = 0 if self.bm25.overlap(intent.keywords).any() else _DOUBT_WITHOUT_WORDS
        return float((self.vectors @ intent.embedding.whole).max()) - doubt

    def _evidence(self, whole: Floats, phrases: Floats, keywords: Sequence[str]) -> Floats:
        meaning = _WHOLE * standardised(self.vectors @ whole) + _PHRASE * standardised(
            (phrases @ self.vectors.T).max(0)
        )
        # The default embedding model makes little of other scripts, so there the words count for more.
        other_script = sum(word[0] > _LAST_LATIN_LETTER for word in keywords) / max(len(keywords), 1)
        by_words = (_KEYWORDS + other_script * _KEYWORDS_ALONE) * self.bm25.scores(keywords)
        return (1 - other_script / 2) * meaning + by_words
