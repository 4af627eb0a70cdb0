"""What traces can be found by, and each filter as SQL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, get_args

import asyncpg

from dagfuse.errors import DagfuseError
from dagfuse.models.trace import TraceStatus
from dagfuse.store.storable import storable_text
from dagfuse.store.traces.intent_words import fold, pieces_of

_MOST_PIECES = 8
_MOST_WORDS = 100
"""A piece that is in more words than this is in too many traces for the index to help."""
_PART_OF_ID = re.compile(r"(?:run\s+)?([0-9a-f-]{6,36})")

_OWNED = """lock_key IN (
    SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))"""
UNFINISHED = ("running", "interrupted")
SHOWN_STATUS = f"CASE WHEN status NOT IN {UNFINISHED} THEN status WHEN {_OWNED} THEN 'running' ELSE 'interrupted' END"

# These two are spelt as their indexes spell them.
_NAMES = "(executed_path || tools_used || capability)"
_HELD_BACK = """(writes @> '[{{"outcome": "waiting"}}]' OR writes @> '[{{"outcome": "refused"}}]')"""

_WORDS = f"""
    SELECT array(SELECT word FROM intent_word WHERE strpos(word, piece) > 0 LIMIT {_MOST_WORDS + 1})
    FROM unnest($1::text[]) AS piece
"""
_ALL_NAMES = """
    SELECT array(SELECT name FROM capability_names WHERE hash IN (SELECT hash FROM capability_names WHERE name = $1))
"""
_TOOLS_WITH = f"""
    SELECT array(SELECT name FROM (
        SELECT tool FROM tool_stats UNION SELECT name FROM capability_names
        UNION SELECT unnest(tools_used) FROM execution_trace WHERE ARRAY[status] && ARRAY{list(UNFINISHED)}
        UNION SELECT jsonb_array_elements(writes) ->> 'tool' FROM execution_trace WHERE {_HELD_BACK.format()}
    ) AS known (name) WHERE strpos(lower(name), lower($1)) > 0)
"""


@dataclass(frozen=True)
class TraceFilter:
    tool: str | None = None
    """One that it called or stopped before, or an operation or loop. If no tool has this name, any that holds it."""
    status: str | None = None
    refused: bool | None = None
    """Whether it ended because a person or the policy refused a call."""
    search: str | None = None
    """Each of its words is somewhere in the intent, in any case. Or it is an end of the id, or in a tool's name."""
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    capability: str | None = None
    """Runs that saved or called it, under any of its names."""
    before: str | None = None
    """The id of the last trace of the page before."""
    after: str | None = None
    """The id of the first trace of the page after."""
    limit: int | None = 20
    """None is the largest page in a list, and everything in an export."""


class Clause(NamedTuple):
    sql: str
    """Each {} stands for a value."""
    values: Sequence[Any] = ()
    is_rare: bool = False
    """An index of its own gives the few rows that match."""


Way = list[Clause]


async def ways_to_match(conn: asyncpg.Connection, wanted: TraceFilter) -> list[list[Way]]:
    """For each field, its ways. A trace passes if, for every field, it meets all the clauses of one way."""
    fields: list[list[Way]] = []
    if wanted.status:
        fields.append([[_has_status(wanted.status)]])
    if wanted.refused is not None:
        fields.append([[Clause("""coalesce(error ->> 'kind' = 'denied', false) = {}""", [wanted.refused])]])
    if tool := storable_text(wanted.tool or ""):
        names = await conn.fetchval(_TOOLS_WITH, tool)
        fields.append(_by_tools([tool] if tool in names else [tool, *names]))
    if name := storable_text(wanted.capability or ""):
        fields.append([[_names_any(await conn.fetchval(_ALL_NAMES, name) or [name])]])
    if search := fold(wanted.search or "").strip():
        by_tools = _by_tools(await conn.fetchval(_TOOLS_WITH, search))
        fields.append([*await _by_intent(conn, search), *_by_id(search), *by_tools])
    return fields


def _has_status(status: str) -> Clause:
    if status not in get_args(TraceStatus):
        raise DagfuseError(f"{status[:80]!r} is not a status. Use {', '.join(get_args(TraceStatus))}.")
    stored = UNFINISHED if status in UNFINISHED else [status]
    return Clause(f"ARRAY[status] && {{}}::text[] AND {SHOWN_STATUS} = {{}}", [stored, status])


def _names_any(names: list[str]) -> Clause:
    return Clause(f"{_NAMES} && {{}}::text[]", [names])


def _by_tools(names: list[str]) -> list[Way]:
    held = f"{_HELD_BACK} AND jsonb_path_query_array(writes, '$[*].tool') ?| {{}}::text[]"
    return [[_names_any(names)], [Clause(held, [names], is_rare=True)]] if names else []


def _by_id(search: str) -> list[Way]:
    if not (found := _PART_OF_ID.fullmatch(search)):
        return []
    ends = {"id": found[1], "reverse(id)": found[1][::-1]}
    return [[Clause(f"{text} >= {{}} AND {text} < {{}}", [start, f"{start}~"], True)] for text, start in ends.items()]


async def _by_intent(conn: asyncpg.Connection, search: str) -> list[Way]:
    way = [Clause("strpos(intent_folded, {}) > 0", [term]) for term in dict.fromkeys(search.split())]
    for (words,) in await conn.fetch(_WORDS, pieces_of(search)[:_MOST_PIECES]):
        if not words:
            return []
        if len(words) <= _MOST_WORDS:
            way.append(Clause("intent_words && {}::text[]", [words]))
    return [way]
