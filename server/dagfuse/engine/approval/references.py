"""Values that a row takes from the answer of an earlier call: how they read, and what they turn out to be.

In a template's arguments such a value is a token of 15 digits. After `§`, or as a number, a token stands for the value
itself. Elsewhere in a text it stands for the value as text, and between quotes and after `§` for its JSON.
"""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dagfuse.deno import SandboxPool, Start
from dagfuse.engine.calls.checking import values_of
from dagfuse.engine.journal.call import call_key
from dagfuse.engine.journal.entries import Filled
from dagfuse.engine.journal.grants import Template
from dagfuse.engine.journal.journal import Journal

MARK = "§"
SUFFIX_DIGITS = 5

Derivations = Sequence[Sequence[Any]]

# In JSON that is laid out in lines, an answer is laid out alike.
_INDENT = re.compile(r"[\[{]\n([ \t]+)")
_MARGIN = re.compile(r'(\n[ \t]+)(?:"[^\n]*": )?\Z')
_NO_HOOKS = {"name": "", "nodes": [], "sites": [], "throughs": 0, "labels": {}}
_NO_TOOLS: dict[str, list[str]] = {}


class _Use(NamedTuple):
    token: str
    as_json: bool


def token_pattern(suffix: str) -> re.Pattern[str]:
    token = f"[0-9]{{{15 - SUFFIX_DIGITS}}}{suffix}"
    return re.compile(f'"{MARK}(?P<json>{token})"|{MARK}?(?P<text>{token})')


def describe(derivations: Derivations, source: str) -> str:
    """Such as "‹`id` of row 1›"."""
    text, is_sum = "answer", False
    for kind, name, arguments in derivations:
        listed = [f"/{one[0]}/{one[1]}" if isinstance(one, list | tuple) else json.dumps(one) for one in arguments]
        if kind == "apply":
            text = f"{name}({', '.join([text, *listed])})"
        elif kind == "compute":
            text = f"({text}) {name} {listed[0]}" if is_sum else f"{text} {name} {listed[0]}"
        else:
            text = f"({text})" if is_sum else text
            text += f".{name}" if name.isidentifier() else f"[{name if name.isdigit() else json.dumps(name)}]"
            text += f"({', '.join(listed)})" if kind == "call" else ""
        is_sum = kind == "compute"
    return f"‹`{text.removeprefix('answer.')}` of {source}›" if derivations else f"‹the answer of {source}›"


def with_descriptions(value: Any, descriptions: Mapping[str, str]) -> Any:
    """A copy of a template's arguments, with each token's description in its place."""

    def described(value: Any) -> Any:
        if isinstance(value, dict):
            return {described(key): described(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(described, value))
        if isinstance(value, str):
            return "".join(
                part if isinstance(part, str) else descriptions[part.token] for part in _parts(value, descriptions)
            )
        return descriptions.get(str(value), value)

    return described(value)


async def fill_templates(journal: Journal, pool: SandboxPool) -> None:
    """Turns each template whose answers have come into exact arguments.

    The host writes the code that works them out, from what the person was shown. It runs in a sandbox of its own only
    so that each step means what it means in JavaScript.
    """
    state = journal.state
    if not (due := state.grants.to_fill()):
        return
    numbers = list(dict.fromkeys(number for sources in due.values() for number in sources.values()))
    answers = {number: f"args[{index}]" for index, number in enumerate(numbers)}
    statements = []
    for grant, sources in due.items():
        template = state.grants.given[grant].template
        assert template is not None
        arguments = _arguments_code(template, {token: answers[number] for token, number in sources.items()})
        statements.append(f"try{{mcp.filled({arguments})}}catch{{mcp.unfilled()}}")
    script = f"(async function(){{{''.join(statements)}}})"
    args_json = f"[{','.join(state.calls[number].answer_json or 'null' for number in numbers)}]"
    async with pool.lease(nested=True) as sandbox:
        step = await sandbox.start(Start(script, _NO_HOOKS, args_json, _NO_TOOLS, seed=""))
    requests = step.calls if len(step.calls) == len(due) else [None] * len(due)
    for grant, request in zip(due, requests, strict=True):
        values = values_of(request.args_json) if request else []
        journal.record(Filled(grant, call_key("", values[0])[1] if values else None))


def _arguments_code(template: Template, answers: Mapping[str, str]) -> str:
    values = {token: _value_code(answers[token], way) for token, (_, way) in template.references.items()}

    def code(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f"[{code(key)}]:{code(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"[{','.join(map(code, value))}]"
        if isinstance(value, str):
            return values[value[1:]] if value[:1] == MARK and value[1:] in values else _text_code(value, values)
        if str(value) in values:
            return values[str(value)]
        return f"{value}n" if type(value) is int else json.dumps(value)

    return code(template.args)


def _text_code(text: str, values: Mapping[str, str]) -> str:
    indent = _INDENT.search(text)

    def code(before: str | _Use, part: str | _Use) -> str:
        if isinstance(part, str):
            return json.dumps(part)
        if not part.as_json:
            return f"`${{{values[part.token]}}}`"
        if indent and isinstance(before, str) and (margin := _MARGIN.search(before)):
            lines = f"JSON.stringify({values[part.token]},null,{json.dumps(indent[1])})"
            return f'{lines}.replaceAll("\\n",{json.dumps(margin[1])})'
        return f"JSON.stringify({values[part.token]})"

    return "+".join(itertools.starmap(code, itertools.pairwise(("", *_parts(text, values)))))


def _value_code(code: str, derivations: Derivations) -> str:
    """What is missing on the way gives `undefined`, as it does in a program that is careful."""
    for kind, name, arguments in derivations:
        listed = ",".join(_argument_code(one) for one in arguments)
        if kind == "compute":
            code = f"({code} {name} {listed})"
        elif kind != "apply":
            code += f"?.[{json.dumps(name)}]" + (f"?.({listed})" if kind == "call" else "")
        elif name == "JSON.parse":
            code = f'(value=>typeof value==="string"?JSON.parse(value):value)({code})'
        else:
            code = f"{name}({code},{listed})"
    return code


def _argument_code(argument: Any) -> str:
    return f"new RegExp(...{json.dumps(argument)})" if isinstance(argument, list | tuple) else json.dumps(argument)


def _parts(text: str, tokens: Collection[str]) -> Iterator[str | _Use]:
    """Literal text and tokens, by turns. All the tokens of a rehearsal end alike."""
    position = 0
    for found in token_pattern(next(iter(tokens))[-SUFFIX_DIGITS:]).finditer(text):
        if (token := found["json"] or found["text"]) in tokens:
            yield from (text[position : found.start()], _Use(token, as_json=bool(found["json"])))
            position = found.end()
    yield text[position:]
