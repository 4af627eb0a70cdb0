"""The narrowest `allow` rules that would have let some calls through."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dagfuse.config.rules import Rule, is_number
from dagfuse.models.approval import AskedCall
from dagfuse.policy.arguments import items_of, match_arguments
from dagfuse.policy.globs import has_wildcard
from dagfuse.upstream import Tool

_MOST_LISTED = 5
_MOST_LISTED_BESIDE_STRUCK = 50
_LONGEST_LISTED = 200
_ADDRESS = re.compile(r"[^@\s]+@([\w.-]+)")


def narrowest_rules(
    calls: Iterable[AskedCall], tools: Mapping[str, Tool], struck: Sequence[AskedCall] = ()
) -> list[Rule]:
    """One for each tool and set of argument names. An argument that no short pattern covers is left free.

    A call with a cap stands for any arguments. A tool that is unknown, or that no glob can name alone, gets no rule.
    Nor do calls that no rule can tell from a `struck` one.
    """
    groups: defaultdict[tuple[str, frozenset[str]], list[dict[str, Any]]] = defaultdict(list)
    for call in calls:
        if call.tool in tools and not has_wildcard(call.tool):
            args = call.args if isinstance(call.args, dict) and call.cap is None else {}
            groups[call.tool, frozenset(args)].append(args)
    rules = [rule for (tool, _), rows in groups.items() if (rule := _rule(tools[tool], rows, struck))]
    return list({(rule.tool, json.dumps(rule.args)): rule for rule in rules if _is_needed(rule, rules)}.values())


def is_address(text: str) -> bool:
    return _ADDRESS.fullmatch(text) is not None


def _rule(tool: Tool, rows: list[dict[str, Any]], struck: Sequence[AskedCall]) -> Rule | None:
    unwanted = [call.args or {} for call in struck if call.tool == tool.id]
    for most_listed in (_MOST_LISTED, _MOST_LISTED_BESIDE_STRUCK):
        patterns = _patterns(tool, rows, most_listed)
        if not any(match_arguments(patterns, tool, args, restricting=False) is True for args in unwanted):
            return Rule(tool=tool.id, args=patterns)
    return None


def _is_needed(rule: Rule, rules: list[Rule]) -> bool:
    return not rule.args or Rule(tool=rule.tool) not in rules


def _patterns(tool: Tool, rows: list[dict[str, Any]], most_listed: int) -> dict[str, Any]:
    patterns = {}
    for name in rows[0]:
        for pattern in _candidates([item for row in rows for item in items_of(row[name])], most_listed):
            if all(match_arguments({name: pattern}, tool, row, restricting=False) is True for row in rows):
                patterns[name] = pattern
                break
    return patterns


def _candidates(values: list[Any], most_listed: int) -> Iterator[Any]:
    """From the narrow to the wide."""
    distinct = {json.dumps(value, sort_keys=True, default=str): value for value in values}
    if len(distinct) <= most_listed and max(map(len, distinct)) <= _LONGEST_LISTED:
        yield _one_or_list([_exactly(value) for value in distinct.values()])
    if all(map(is_number, values)):
        yield {"min": min(values), "max": max(values)}
    elif all(isinstance(value, str) for value in values):
        yield from _shared_folder(values)
        domains = dict.fromkeys(found[1] for found in map(_ADDRESS.fullmatch, values) if found)
        if 0 < len(domains) <= _MOST_LISTED:
            yield _one_or_list([f"*@{domain}" for domain in domains])


def _shared_folder(paths: list[str]) -> Iterator[dict[str, str]]:
    if len({Path(path).anchor for path in paths}) == 1 and Path(paths[0]).is_absolute():
        folder = os.path.commonpath([os.path.normpath(path) for path in paths])
        if Path(folder).name:  # the root would say nothing
            yield {"under": folder}


def _exactly(value: Any) -> Any:
    return {"equals": value} if isinstance(value, dict) or (isinstance(value, str) and has_wildcard(value)) else value


def _one_or_list(patterns: list[Any]) -> Any:
    return patterns[0] if len(patterns) == 1 else patterns
