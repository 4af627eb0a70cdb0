"""The allowance that is proposed for a routine: as narrow as one rehearsal can justify, and still fit for tomorrow."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from dagfuse.models.approval import AskedCall
from dagfuse.models.routine import Program
from dagfuse.models.rule import AllowanceRule
from dagfuse.policy import narrowest_rules
from dagfuse.policy.arguments import items_of, match_arguments
from dagfuse.policy.narrowest import is_address
from dagfuse.upstream import Tool

_LEAST_IN_A_LOOP = 5


def propose_allowance(
    rows: Sequence[AskedCall], tools: Mapping[str, Tool], program: Program, looping: Collection[str]
) -> list[AllowanceRule]:
    """It holds to what the program spells out, to addresses, and to the folders of paths. Other data is left free.

    `rows` must be without their secrets. A tool that is `looping` gets room for twice as many calls as it made.
    """
    written = program.code + json.dumps(program.args, ensure_ascii=False)
    lasting = [row.model_copy(update={"args": _lasting_args(row, written)}) for row in rows]
    for tool_id in {row.tool for row in lasting}:  # one rule for each tool, so that its count is easy to read
        own = [row for row in lasting if row.tool == tool_id]
        shared = set.intersection(*(set(row.args) for row in own))
        for row in own:
            row.args = {name: value for name, value in row.args.items() if name in shared}
    counts, allowance = Counter(row.tool for row in rows), []
    for rule in narrowest_rules(lasting, tools):
        own = [row for row in rows if row.tool == rule.tool]
        patterns = {name: _widened(pattern, written) for name, pattern in rule.args.items()}
        tool, count = tools[rule.tool], counts[rule.tool]
        fitting = {
            name: pattern
            for name, pattern in patterns.items()
            if all(match_arguments({name: pattern}, tool, row.args, restricting=False) is True for row in own)
        }
        per_run = max(2 * count, _LEAST_IN_A_LOOP) if rule.tool in looping else count
        allowance.append(AllowanceRule(tool=rule.tool, args=fitting, per_run=per_run))
    return allowance


def _lasting_args(row: AskedCall, written: str) -> dict[str, Any]:
    def lasts(item: Any) -> bool:
        return _is_written(item, written) or (
            isinstance(item, str) and (is_address(item) or _folder_of(item) is not None)
        )

    known = (name for name in row.args if name not in (row.unknown_args or ()))
    return {name: row.args[name] for name in known if all(map(lasts, items_of(row.args[name])))}


def _is_written(value: Any, written: str) -> bool:
    """Only text is looked for: a number that data gave may well stand in the code for another reason."""
    if not isinstance(value, str) or not value:
        return False
    spelt = re.escape(json.dumps(value, ensure_ascii=False)[1:-1])
    return re.search(f"([\"'`]){spelt}\\1", written) is not None


def _widened(pattern: Any, written: str) -> Any:
    """A path that was worked out, such as one with today's date, stands for its folder."""
    if isinstance(pattern, list):
        widened = (_widened(choice, written) for choice in pattern)
        choices = list({json.dumps(choice): choice for choice in widened}.values())
        return choices[0] if len(choices) == 1 else choices
    folder = _folder_of(pattern) if isinstance(pattern, str) and not _is_written(pattern, written) else None
    return {"under": folder} if folder else pattern


def _folder_of(text: str) -> str | None:
    path = Path(text)
    return str(path.parent) if path.is_absolute() and path.parent.name and text.isprintable() else None
