"""Deletes what has grown too old."""

import contextlib
import time
from pathlib import Path

import asyncpg

RAW_DAYS = 7
"""How long anything unredacted is kept."""
_FOREVER_DAYS = 365_000
_ROWS_AT_ONCE = 2000


async def purge_rows(conn: asyncpg.Connection, retention_days: int | None) -> None:
    await _delete_older(conn, "run_result", "stored_at", RAW_DAYS)
    await _delete_older(conn, "run_journal", "claimed_at", RAW_DAYS)
    await _delete_older(conn, "outbox_progress", "moved_at", 90)
    await _delete_older(conn, "spent_ticket", "expires_at", 1)
    if retention_days is not None and retention_days < _FOREVER_DAYS:
        await _delete_older(conn, "execution_trace", "started_at", retention_days)
        await _delete_older(conn, "intent_word", "kept_until", retention_days)


def purge_rejected(outbox: Path) -> None:
    for path in outbox.glob("*.rejected"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > RAW_DAYS * 86_400:
                path.unlink()


async def _delete_older(conn: asyncpg.Connection, table: str, column: str, days: int) -> None:
    """In short transactions that wait for nobody, so that runs and other replicas are not held up."""
    statement = f"""
        DELETE FROM {table} WHERE ctid = ANY(array(
            SELECT ctid FROM {table} WHERE {column} < now() - make_interval(days => $1)
            LIMIT {_ROWS_AT_ONCE} FOR UPDATE SKIP LOCKED))"""
    while await conn.execute(statement, days) == f"DELETE {_ROWS_AT_ONCE}":
        pass
