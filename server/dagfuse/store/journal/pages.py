"""Writes journals' pages: those that runs wait for, and the last ones, which come through the outbox."""

from typing import NamedTuple, NotRequired, TypedDict

import asyncpg

from dagfuse.models.approval import Question
from dagfuse.store.approvals import post_question
from dagfuse.store.traces.rows import TraceRow
from dagfuse.store.traces.sink import row_values, upsert_statement

# The first page opens the journal. Any page is stored only while its epoch is the journal's.
# It is written again when the fate of its commit is unknown, or when it has grown since. The latest revision stays.
_WITH_PAGE = """
    WITH opened AS (
        INSERT INTO run_journal AS old (trace_id, epoch) SELECT $1::uuid, $2::integer WHERE $3 = 0
        ON CONFLICT (trace_id) DO UPDATE SET epoch = old.epoch WHERE old.epoch = $2 RETURNING trace_id
    ), held AS (
        SELECT trace_id FROM run_journal WHERE trace_id = $1 AND epoch = $2 AND $3 > 0 FOR SHARE
    ), page AS (
        INSERT INTO journal_page AS old (trace_id, epoch, position, revision, entries)
        SELECT trace_id, $2, $3, $4, $5 FROM (TABLE opened UNION ALL TABLE held) AS run
        ON CONFLICT (trace_id, position) DO UPDATE SET revision = excluded.revision, entries = excluded.entries
        WHERE excluded.revision >= old.revision
        RETURNING trace_id::text, epoch
    )
"""
_APPEND = f"{_WITH_PAGE} TABLE page"
_APPEND_WITH_TRACE = f"{_WITH_PAGE}, trace AS ({upsert_statement(6, 'FROM page')}) TABLE page"


class Page(NamedTuple):
    trace_id: str
    epoch: int
    position: int
    revision: int
    entries: str


class Commit(NamedTuple):
    page: Page
    trace: TraceRow | None
    question: Question | None


class Closing(TypedDict):
    trace_id: str
    epoch: int
    position: int
    revision: NotRequired[int]
    """Release 0.1.0 wrote none."""
    entries: str | None
    """None when the run has succeeded, and its journal goes."""


async def store_commits(conn: asyncpg.Connection, commits: list[Commit]) -> set[tuple[str, int]]:
    """Each whole or not at all. Gives the run and epoch of each that was stored: those of an earlier epoch are not."""
    if not any(commit.question for commit in commits):
        return await _append(conn, commits)  # spares a write the two round trips of a transaction
    async with conn.transaction():
        stored = await _append(conn, commits)
        for commit in commits:
            if commit.question and commit.page[:2] in stored:
                await post_question(conn, commit.question)
    return stored


async def store_closings(conn: asyncpg.Connection, closings: list[Closing]) -> None:
    """The outbox's sink. A closing from an earlier epoch changes nothing."""
    pages = [
        Page(one["trace_id"], one["epoch"], one["position"], one.get("revision", 0), one["entries"])
        for one in closings
        if one["entries"] is not None
    ]
    await conn.executemany(_APPEND, pages)
    await conn.executemany(
        "DELETE FROM approval_question USING run_journal AS run"
        " WHERE approval_question.trace_id = $1 AND run.trace_id = $1 AND run.epoch = $2",
        [page[:2] for page in pages if page.epoch > 1],
    )
    await conn.executemany(
        "DELETE FROM run_journal WHERE trace_id = $1 AND epoch = $2",
        [(one["trace_id"], one["epoch"]) for one in closings if one["entries"] is None],
    )


async def _append(conn: asyncpg.Connection, commits: list[Commit]) -> set[tuple[str, int]]:
    stored = []
    if pages := [commit.page for commit in commits if not commit.trace]:
        stored += await conn.fetchmany(_APPEND, pages)
    if traced := [(commit.page, commit.trace) for commit in commits if commit.trace]:
        rows = await row_values(conn, [trace for _, trace in traced])
        values = [(*page, *row) for (page, _), row in zip(traced, rows, strict=True)]
        stored += await conn.fetchmany(_APPEND_WITH_TRACE, values)
    return {(trace_id, epoch) for trace_id, epoch in stored}
