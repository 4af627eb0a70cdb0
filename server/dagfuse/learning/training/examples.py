"""Successful traces, as the trainers read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dagfuse.learning.arrays import Floats, Indices
from dagfuse.learning.ranking.intent import Intent
from dagfuse.learning.ranking.steps import Path
from dagfuse.learning.ranking.tool_index import ToolIndex


@dataclass(frozen=True)
class Example:
    text: str
    path: Path
    count: int = 1
    """How many traces had this intent and this path."""
    is_new: bool = True
    """The model in service was not trained on it."""


@dataclass(frozen=True)
class Reading:
    """An intent with what the tools' text says of it. Its phrases, which are large, have done their work."""

    vector: Floats
    """Empty where there is no embedding model."""
    keywords: list[str]
    words: list[str]
    text_scores: Floats
    closeness: float

    @classmethod
    def of(cls, intent: Intent, index: ToolIndex) -> "Reading":
        vector = np.zeros(0, np.float32) if intent.embedding is None else intent.embedding.whole
        scores = index.scores(intent).astype(np.float32)
        return cls(vector, intent.keywords, intent.all_words, scores, index.closeness(intent))


@dataclass(frozen=True)
class Sample:
    example: Example
    reading: Reading
    tools: Indices
    """The places, in the index, of the tools of its path."""


def importance(samples: Sequence[Sample]) -> Floats:
    """Repeats count, but a job that runs every minute must not outweigh everything else."""
    return np.array([1 + np.log(sample.example.count) for sample in samples], np.float32)


def targets(positives: Sequence[Indices], size: int) -> Floats:
    rows = np.zeros((len(positives), size), np.float32)
    for row, places in zip(rows, positives, strict=True):
        row[places] = 1 / max(len(places), 1)
    return rows
