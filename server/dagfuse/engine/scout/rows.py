"""From what a scout found to the rows that a person sees, and the grants that a yes gives."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from dagfuse.engine.approval.proposal import asked_call, exact_grant
from dagfuse.engine.approval.references import describe, with_descriptions
from dagfuse.engine.journal.grants import Grant, Template
from dagfuse.engine.scout.trial import Row
from dagfuse.models.approval import AskedCall
from dagfuse.questions import shown

_SOURCE_CHARS = 300


class _Described(NamedTuple):
    number: int | None
    args: dict[str, Any]
    uses: frozenset[int]
    """The listed rows that it uses, directly or through reads that are not listed."""


def looks_of(rows: Sequence[Row]) -> list[str]:
    """Equal, between two passes, for rows that a person could not tell apart."""
    pairs = zip(rows, _described(rows), strict=True)
    return [json.dumps((row.call.tool, one.args), sort_keys=True) for row, one in pairs]


def calls_and_grants(rows: Sequence[Row]) -> tuple[list[AskedCall], list[Grant]]:
    calls, grants = [], []
    for row, (number, args, uses) in zip(rows, _described(rows), strict=True):
        one = row.call
        grant = exact_grant(one)._replace(row=number)
        grants.append(
            grant._replace(subject="", template=Template(one.args, row.references)) if row.references else grant
        )
        if number is not None:
            call = asked_call(one, args, [name for name, value in args.items() if one.args.get(name) != value])
            call.row, call.uses = number, sorted(uses) or None
            call.allowed = (one.decision.verdict == "allow" and not one.repeats) or None
            calls.append(call)
    return calls, grants


def _described(rows: Sequence[Row]) -> list[_Described]:
    described: list[_Described] = []
    listed = 0
    for row in rows:
        listed += row.is_listed
        descriptions: dict[str, str] = {}
        uses: set[int] = set()
        for token, (index, derivations) in row.references.items():
            source = described[index]
            name = f"row {source.number}" if source.number else _read_text(rows[index], source)
            descriptions[token] = describe(derivations, name)
            uses |= {source.number} if source.number else source.uses
        args = with_descriptions(row.call.args, descriptions) if descriptions else row.call.args
        described.append(_Described(listed if row.is_listed else None, args, frozenset(uses)))
    return described


def _read_text(row: Row, described: _Described) -> str:
    args = shown(described.args)
    for name, value in described.args.items():
        if value != row.call.args.get(name) and isinstance(value, str) and value[0] + value[-1] == "‹›":
            args = args.replace(shown(value), value)  # it is quoted once more wherever it is shown
    return f"{row.call.tool}({args if len(args) <= _SOURCE_CHARS else args[:_SOURCE_CHARS] + '…'})"
