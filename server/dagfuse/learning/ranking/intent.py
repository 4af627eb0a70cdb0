"""What somebody wants done, in the forms that ranking needs."""

from dataclasses import dataclass

from dagfuse.learning.embedding.encoder import Embedding
from dagfuse.learning.ranking.implied_steps import implied_steps, subject_of
from dagfuse.learning.ranking.words import words

_MAX_CHARS = 2000


@dataclass(frozen=True)
class Intent:
    keywords: list[str]
    all_words: list[str]
    """With the stop words, which traces can give a meaning: "who" asks for a person."""
    implied_steps: list[str]
    embedding: Embedding | None

    @classmethod
    def of(cls, text: str, embedding: Embedding | None) -> "Intent":
        """`embedding` is that of `wording(text)`."""
        said = wording(text)
        return cls(words(said), words(said, stop_words=True), implied_steps(text[:_MAX_CHARS]), embedding)


def wording(text: str) -> str:
    """The text to embed."""
    return subject_of(text[:_MAX_CHARS])
