"""Warnings about a program's own code. Those about a call are in `upstream/calls/warnings.py`."""

import json
from itertools import islice

from dagfuse.compiler import Plan, calls_taken_for_data, offload, rounded_literals
from dagfuse.engine.journal.entries import Warned
from dagfuse.engine.journal.journal import Journal
from dagfuse.upstream.schema.data import holds_data

_MOST_WARNINGS = 3


async def warn_of_rounded_ids(plan: Plan, journal: Journal) -> list[str]:
    lines = await offload(journal.state.code, list, islice(rounded_literals(plan), _MOST_WARNINGS))
    warnings = [
        f"A Number on line {line} is past 2^53, so its last digits are lost. Write an id as 123n, or as a string."
        for line in dict.fromkeys(lines)
    ]
    for warning in warnings:
        journal.record(Warned(warning, is_about_code=True))
    return warnings


async def warn_of_unparsed_text(plan: Plan, journal: Journal) -> None:
    """For a program that has succeeded, although it used text with data in it as if that were the data."""
    with_data, not_only_text = set[str](), set[str]()
    for call in journal.state.calls.values():
        if call.made.form == "plain" and call.answer and isinstance(answer := call.answer.answer_json, str):
            if not answer.startswith('"'):
                not_only_text.add(call.tool)
            elif call.tool not in with_data and answer.startswith(('"{', '"[')) and holds_data(json.loads(answer)):
                with_data.add(call.tool)
    if tools := with_data - not_only_text:
        for node in await offload(journal.state.code, list, islice(calls_taken_for_data(plan, tools), _MOST_WARNINGS)):
            warning = (
                f"{node.tool} gives text, but the call on line {node.line} is used as an object or a list, so its "
                "fields are undefined. Call it with .json(args) for the data."
            )
            journal.record(Warned(warning, is_about_code=True))
