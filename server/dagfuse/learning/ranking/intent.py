"""What somebody wants done, in the forms that ranking needs."""

import re
from dataclasses import dataclass

from dagfuse.learning.embedding.encoder import Embedding
from dagfuse.learning.ranking.words import spoken, words

WRITE_FILE, READ_FILE, FETCH_URL = IMPLIED_STEPS = ("write file", "read file", "fetch url")
"""Steps that an intent asks for by naming a path or an address, often without a word that any tool's text has."""

_MAX_CHARS = 2000
_FILE = re.compile(r"(?<![\w/:.])(?:~|\.{1,2}|[A-Za-z]:)?[/\\](?:[\w.-]+[/\\])*[\w-]+\.[A-Za-z]\w{0,4}\b")
_URL = re.compile(r"\bhttps?://")
_PRODUCING = re.compile(r"\b(?:sav|writ|creat|generat|export|stor|mak|output|put|dump|append)", re.IGNORECASE)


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
        return cls(words(said), words(said, stop_words=True), _implied_steps(text[:_MAX_CHARS]), embedding)


def wording(text: str) -> str:
    """The text to embed: bounded, and with paths said in words."""
    return _FILE.sub(lambda path: f"{spoken(path[0])} file", text[:_MAX_CHARS])


def _implied_steps(text: str) -> list[str]:
    steps = {WRITE_FILE if _PRODUCING.search(text, 0, path.start()) else READ_FILE for path in _FILE.finditer(text)}
    if _URL.search(text):
        steps.add(FETCH_URL)
    return sorted(steps)
