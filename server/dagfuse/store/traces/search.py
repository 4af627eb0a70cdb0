"""Finds the newest traces that pass a filter, in a time that hardly depends on how common or rare they are.

Walking back in time is quick for what is common, and hopeless for what is rare; the inverted index is the opposite,
since it gives its matches in no order. PostgreSQL cannot know which it has. So the newest rows are walked, and if they
do not fill the page the index is asked, one block of consecutive rows at a time, newest block first.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

import asyncpg

from dagfuse.errors import DagfuseError, NotFoundError
from dagfuse.models.trace import TraceStatus
from dagfuse.store.storable import storable_text
from dagfuse.store.traces.intent_words import fold, pieces_of

LARGEST_PAGE = 10_000
_WALKED_ROWS = 2000
_MOST_PIECES = 8
_MOST_WORDS = 100
"""A piece that is in more words than this is in too many traces for the index to help."""

_OWNED = """lock_key IN (
    SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))"""
SHOWN_STATUS = f"CASE WHEN status <> 'running' THEN status WHEN {_OWNED} THEN 'running' ELSE 'interrupted' END"
NEWEST_FIRST = "ORDER BY started_at DESC, id DESC"
_NAMES = "(executed_path || tools_used || capability)"  # As the index spells it.

_BLOCKS = """
    SELECT number, newest FROM
        generate_series((SELECT min(block) FROM execution_trace), (SELECT max(block) FROM execution_trace)) AS number,
        LATERAL (SELECT max(started_at) AS newest FROM execution_trace WHERE block = number AND {period}) AS span
    WHERE newest IS NOT NULL ORDER BY newest DESC
"""
_WORDS = f"""
    SELECT array(SELECT word FROM intent_word WHERE strpos(word, piece) > 0 LIMIT {_MOST_WORDS + 1})
    FROM unnest($1::text[]) AS piece
"""
_ALL_NAMES = """
    SELECT array(SELECT name FROM capability_names WHERE hash IN (SELECT hash FROM capability_names WHERE name = $1))
"""


@dataclass(frozen=True)
class TraceFilter:
    tool: str | None = None
    """A tool, operation or loop in the executed path."""
    status: str | None = None
    search: str | None = None
    """Each of its words is somewhere in the intent, in any case."""
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    capability: str | None = None
    """Runs that saved or called it, under any of its names."""
    before: str | None = None
    """The id of the last trace of the page before."""
    limit: int | None = 20
    """None is the largest page in a list, and everything in an export."""


class _Conditions:
    def __init__(self, earlier_values: Iterable[Any] = ()) -> None:
        self._clauses = ["true"]
        self.values = list(earlier_values)

    def add(self, clause: str, *values: Any) -> None:
        """Each {} in the clause stands for a value."""
        numbers = range(len(self.values) + 1, len(self.values) + len(values) + 1)
        self._clauses.append(clause.format(*(f"${number}" for number in numbers)))
        self.values += values

    def __str__(self) -> str:
        return " AND ".join(self._clauses)


async def find_ids(conn: asyncpg.Connection, wanted: TraceFilter) -> list[str]:
    """Newest first. Call it in a transaction."""
    limit = LARGEST_PAGE if wanted.limit is None else min(max(wanted.limit, 0), LARGEST_PAGE)
    await conn.execute("SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0")
    period = await _period(conn, wanted)
    matching = _Conditions(period.values)
    if limit == 0 or not await _add_matching(conn, wanted, matching):
        return []
    recent = f"SELECT * FROM execution_trace WHERE {period} {NEWEST_FIRST} LIMIT {max(limit, _WALKED_ROWS)}"
    found = await conn.fetch(
        f"SELECT id FROM ({recent}) AS recent WHERE {matching} {NEWEST_FIRST} LIMIT {limit}", *matching.values
    )
    return [row["id"] for row in found] if len(found) == limit else await _by_block(conn, period, matching, limit)


async def _by_block(conn: asyncpg.Connection, period: _Conditions, matching: _Conditions, limit: int) -> list[str]:
    blocks = await conn.fetch(_BLOCKS.format(period=period), *period.values)
    # OFFSET keeps the period out of the subquery, where it would have the whole index of times read for each block.
    in_block = f"""
        SELECT started_at, id FROM (
            SELECT started_at, id FROM execution_trace
            WHERE ARRAY[block] @> ARRAY[${len(matching.values) + 1}::integer] AND {matching} OFFSET 0
        ) AS matches WHERE {period} {NEWEST_FIRST} LIMIT {limit}"""
    await conn.execute("SET LOCAL enable_seqscan = off; SET LOCAL plan_cache_mode = force_generic_plan")
    page: list[tuple[datetime, str]] = []
    for number, newest in blocks:
        if len(page) == limit and newest < page[-1][0]:
            break
        rows = await conn.fetch(in_block, *matching.values, number)
        page = sorted([*page, *((row["started_at"], row["id"]) for row in rows)], reverse=True)[:limit]
    return [trace_id for _, trace_id in page]


async def _period(conn: asyncpg.Connection, wanted: TraceFilter) -> _Conditions:
    period = _Conditions()
    if wanted.since:
        period.add("started_at >= {}", _in_range(wanted.since))
    if wanted.until:
        period.add("started_at < {}", _in_range(wanted.until))
    if wanted.before:
        before = storable_text(wanted.before)
        started_at = await conn.fetchval("SELECT started_at FROM execution_trace WHERE id = $1", before)
        if started_at is None:
            raise NotFoundError(f"There is no trace {before[:80]!r} to list the traces before.")
        period.add("started_at <= {0} AND (started_at, id) < ({0}, {1})", started_at, before)
    return period


def _in_range(moment: datetime) -> datetime:
    """The ends of Python's calendar overflow on their way to UTC."""
    return moment if 1970 < moment.year < 9999 else datetime(min(max(moment.year, 1970), 9999), 1, 1, tzinfo=UTC)


async def _add_matching(conn: asyncpg.Connection, wanted: TraceFilter, conditions: _Conditions) -> bool:
    """False if nothing can match."""
    if wanted.status:
        if wanted.status not in get_args(TraceStatus):
            raise DagfuseError(f"{wanted.status[:80]!r} is not a status. Use {', '.join(get_args(TraceStatus))}.")
        stored = ["running", "interrupted"] if wanted.status == "interrupted" else [wanted.status]
        conditions.add(f"ARRAY[status] && {{}}::text[] AND {SHOWN_STATUS} = {{}}", stored, wanted.status)
    if wanted.tool:
        conditions.add(f"{_NAMES} && {{}}::text[]", [storable_text(wanted.tool)])
    if wanted.capability:
        name = storable_text(wanted.capability)
        conditions.add(f"{_NAMES} && {{}}::text[]", await conn.fetchval(_ALL_NAMES, name) or [name])
    if search := fold(wanted.search or "").strip():
        for term in dict.fromkeys(search.split()):
            conditions.add("strpos(intent_folded, {}) > 0", term)
        for (words,) in await conn.fetch(_WORDS, pieces_of(search)[:_MOST_PIECES]):
            if not words:
                return False
            if len(words) <= _MOST_WORDS:
                conditions.add("intent_words && {}::text[]", words)
    return True
