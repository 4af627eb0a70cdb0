"""Writes journals' pages: those that runs wait for, and the last ones, which come through the outbox."""

from typing import NamedTuple, NotRequired, TypedDict

import asyncpg

from dagfuse.models.approval import Question
from dagfuse.store.approvals import post_question
from dagfuse.store.traces.rows import TraceRow
from dagfuse.store.traces.sink import upsert_rows

_OPEN = "INSERT INTO run_journal (trace_id, epoch) VALUES ($1, $2) ON CONFLICT DO NOTHING"
# A page is written again when the fate of its commit is unknown, or when it has grown since. The latest revision stays.
_APPEND = """
    INSERT INTO journal_page AS old (trace_id, epoch, position, revision, entries)
    SELECT trace_id, epoch, $3, $4, $5 FROM run_journal WHERE trace_id = $1 AND epoch = $2 FOR SHARE
    ON CONFLICT (trace_id, position) DO UPDATE SET revision = excluded.revision, entries = excluded.entries
    WHERE excluded.revision >= old.revision
    RETURNING trace_id::text, epoch
"""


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
    """In one transaction. Gives the run and epoch of each that was stored: those of an earlier epoch are not."""
    pages = [commit.page for commit in commits]
    if all(commit.trace is None for commit in commits):
        return await _append(conn, pages)  # one round trip
    async with conn.transaction(isolation="read_committed"):
        await _open(conn, pages)
        stored = await _append(conn, pages)
        kept = [commit for commit in commits if commit.page[:2] in stored]
        await upsert_rows(conn, [commit.trace for commit in kept if commit.trace])
        for commit in kept:
            if commit.question:
                await post_question(conn, commit.question)
    return stored


async def store_closings(conn: asyncpg.Connection, closings: list[Closing]) -> None:
    """The outbox's sink. A closing from an earlier epoch changes nothing."""
    pages = [
        Page(one["trace_id"], one["epoch"], one["position"], one.get("revision", 0), one["entries"])
        for one in closings
        if one["entries"] is not None
    ]
    await _open(conn, pages)
    await _append(conn, pages)
    await conn.executemany(
        "DELETE FROM approval_question USING run_journal AS run"
        " WHERE approval_question.trace_id = $1 AND run.trace_id = $1 AND run.epoch = $2",
        [page[:2] for page in pages if page.epoch > 1],
    )
    await conn.executemany(
        "DELETE FROM run_journal WHERE trace_id = $1 AND epoch = $2",
        [(one["trace_id"], one["epoch"]) for one in closings if one["entries"] is None],
    )


async def _open(conn: asyncpg.Connection, pages: list[Page]) -> None:
    if first_pages := [page[:2] for page in pages if page.position == 0]:
        await conn.executemany(_OPEN, first_pages)


async def _append(conn: asyncpg.Connection, pages: list[Page]) -> set[tuple[str, int]]:
    return {(trace_id, epoch) for trace_id, epoch in await conn.fetchmany(_APPEND, pages)} if pages else set()
