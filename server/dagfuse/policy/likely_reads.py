"""Tools that look like reads but do not say so. A person decides; nothing here is trusted."""

import re
from collections.abc import Iterable, Mapping

from dagfuse.config import ServerConfig
from dagfuse.models.rule import LikelyRead
from dagfuse.policy.globs import has_wildcard
from dagfuse.policy.policy import Policy
from dagfuse.upstream import Tool


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


_READING_NAME = _any_of("get getter list read search searcher find fetch describe show lookup view count inspect diff")
_READING_VERB = _any_of(
    "gets? lists? reads? search(es)? finds? fetch(es)? describes? shows? retrieves? returns? looks? 获取 查询 搜索 列出"
)
_WRITING_VERB = _any_of(
    """add append apply approve archive assign buy cancel clear click close commit consume convert copy create delete
    deploy dequeue download drop edit exec execute export generate import insert install kill lock mark merge modify
    move pay pop post publish pull push put remove rename renew replace reset restart run save sell send set start stop
    store submit sync toggle transfer update upload upsert write"""
)
_WRITING_ARGUMENT = _any_of(
    r"""command cmd script method action operation remote clear overwrite confirm force
    (output|save|download)(path|file|dir\w*|to)"""
)
_SECOND_VERB = re.compile(r"\b(?:and|or|then)(?: (?:then|also|optionally|automatically))? ([a-z]+?)s?\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SHOWN_CHARS = 200


def likely_reads(tools: Iterable[Tool], policy: Policy, servers: Mapping[str, ServerConfig]) -> list[LikelyRead]:
    """Left out are those that the user has already spoken about, and servers whose word they do not take."""
    return [
        LikelyRead(tool=tool.id, description=_first_sentence(tool.description), reason=reason)
        for tool in tools
        if servers[tool.server].trust_hints and not (policy.is_read_only(tool) or policy.is_restricted(tool))
        if not has_wildcard(tool.id) and (reason := why_it_looks_like_a_read(tool))
    ]


def why_it_looks_like_a_read(tool: Tool) -> str | None:
    """A wrong yes lets a write run unasked and a wrong no costs a question, so any sign of writing settles it."""
    name, sentence = _words(tool.name), _first_sentence(tool.description).lower()
    opening = re.match(r"[a-z]+|..|", sentence)
    first_word = opening[0] if opening else ""
    arguments = ["".join(_words(key)) for key in tool.parameters.properties]
    if (
        tool.says_it_writes
        or any(map(_WRITING_VERB.fullmatch, [*name, *_SECOND_VERB.findall(sentence)]))
        or any(map(_WRITING_ARGUMENT.fullmatch, arguments))
        or ("read" not in name and ("sql" in arguments or _WRITING_VERB.fullmatch(first_word.removesuffix("s"))))
    ):
        return None
    if word := next(filter(_READING_NAME.fullmatch, name), None):
        return f'its name has "{word}"'
    return f'its description begins with "{first_word}"' if _READING_VERB.fullmatch(first_word) else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _first_sentence(description: str) -> str:
    return re.split(r"(?<=\.) |(?<=。)", " ".join(description[: 5 * _SHOWN_CHARS].split()))[0][:_SHOWN_CHARS]
