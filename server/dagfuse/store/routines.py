"""Routines, and which run stands for which due time. How a run went is read from its trace, so the two always agree."""

import json
from datetime import datetime
from typing import Any, NamedTuple

import asyncpg

from dagfuse.errors import DagfuseError
from dagfuse.models.routine import Draft, Program, Routine, RoutineRun
from dagfuse.models.rule import AllowanceRule
from dagfuse.store.database import Database
from dagfuse.store.storable import storable_text
from dagfuse.store.traces.filters import SHOWN_STATUS

_ROUTINES = """
    SELECT id, revision, name, schedule, allowance, next_due_at, paused, config_file, servers, created_by, created_at,
           active_since, now()
    FROM routine WHERE $1::text IS NULL OR name = $1 ORDER BY name
"""
_RUNS = f"""
    SELECT run.*, trace.*, answer, EXISTS (SELECT FROM run_journal WHERE trace_id = run.trace_id::uuid) AS resumable
    FROM unnest($1::bigint[]) AS routine (id),
    LATERAL (SELECT * FROM routine_run WHERE routine_id = routine.id ORDER BY number DESC LIMIT $2) AS run,
    LATERAL (
        SELECT {SHOWN_STATUS} AS status, version, error, total_duration_ms AS duration_ms,
               coalesce(error ->> 'kind' = 'denied' AND error ->> 'message' LIKE 'A person refused%', false) AS refused
        FROM execution_trace WHERE id = run.trace_id
    ) AS trace
    LEFT JOIN LATERAL (SELECT answer FROM approval_question WHERE trace_id = run.trace_id::uuid) AS question ON true
    ORDER BY run.number DESC
"""
# Each claim raises `revision`, and so does whatever a person changes. Of those who saw one revision, one claim wins.
_CLAIM = """
    WITH claimed AS (
        UPDATE routine SET revision = revision + 1, next_due_at = $3 WHERE id = $1 AND revision = $2 RETURNING revision
    )
    INSERT INTO routine_run (routine_id, number, trace_id, due_at, missed_since, by_hand)
    SELECT $1, revision, $4, $5, $6, $7 FROM claimed RETURNING true
"""
_ADD = """
    INSERT INTO routine (name, program, schedule, allowance, servers, next_due_at, config_file, created_by)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (name) DO NOTHING RETURNING true
"""
_IS_LATEST = """
    SELECT EXISTS (SELECT FROM routine_run AS run WHERE trace_id = $1 AND NOT EXISTS (
        SELECT FROM routine_run WHERE routine_id = run.routine_id AND number > run.number))
"""


class Occasion(NamedTuple):
    """What a run is started for."""

    due_at: datetime
    next_due_at: datetime | None
    missed_since: datetime | None = None
    by_hand: bool = False


class Reading(NamedTuple):
    routines: list[Routine]
    now: datetime
    """By the database's clock, which every replica shares."""


class RoutineStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, name: str | None = None, *, runs: int) -> Reading:
        """One routine or all, each with its latest `runs`. Runs are read second, so none is missed at a revision."""
        async with self._database.connection() as conn:
            rows = await conn.fetch(_ROUTINES, None if name is None else storable_text(name))
            if not rows:
                return Reading([], datetime.now().astimezone())
            routines = {row["id"]: _routine(row) for row in rows}
            for row in await conn.fetch(_RUNS, list(routines), runs):
                run = RoutineRun.model_validate({**row, "answered": row["answer"] is not None})
                routines[row["routine_id"]].runs.append(run)
        return Reading(list(routines.values()), rows[0]["now"])

    async def now(self) -> datetime:
        async with self._database.connection() as conn:
            now: datetime = await conn.fetchval("SELECT now()")
        return now

    async def program(self, routine: Routine) -> Program | None:
        """Raw. None once the routine is removed."""
        async with self._database.connection() as conn:
            text = await conn.fetchval("SELECT program FROM routine WHERE id = $1", routine.id)
        return None if text is None else Program.model_validate(json.loads(text))

    async def add(self, draft: Draft, next_due_at: datetime | None, config_file: str | None, by: str) -> None:
        async with self._database.connection() as conn:
            added = await conn.fetchval(
                _ADD,
                draft.name,
                json.dumps(dict(draft.program)),
                json.dumps(draft.schedule and draft.schedule.snake()),
                _allowance_text(draft.allowance),
                json.dumps(draft.servers),
                next_due_at,
                config_file and storable_text(config_file),
                storable_text(by),
            )
        if not added:
            raise name_is_taken(draft.name)

    async def claim(self, routine: Routine, occasion: Occasion, conn: asyncpg.Connection, trace_id: str) -> bool:
        """In the transaction that stores the run's first page. False if the routine has changed since it was read."""
        due_at, next_due_at, missed_since, by_hand = occasion
        values = (routine.id, routine.revision, next_due_at, trace_id, due_at, missed_since, by_hand)
        return bool(await conn.fetchval(_CLAIM, *values))

    async def is_latest_run(self, trace_id: str) -> bool:
        """Of a routine that still exists."""
        async with self._database.connection() as conn:
            return bool(await conn.fetchval(_IS_LATEST, trace_id))

    async def note_resumed(self, run: RoutineRun) -> None:
        await self._execute("UPDATE routine_run SET resumes = resumes + 1 WHERE trace_id = $1", run.trace_id)

    async def pause(self, routine: Routine) -> None:
        await self._change(routine, "paused = 'by a person'")

    async def pause_after_failures(self, routine: Routine) -> None:
        await self._change(routine, "paused = 'after failures'", "revision = $2", routine.revision)

    async def unpause(self, routine: Routine, next_due_at: datetime | None) -> None:
        changes = "paused = NULL, next_due_at = $2, active_since = now()"
        await self._change(routine, changes, "paused IS NOT NULL", next_due_at)

    async def set_allowance(self, routine: Routine, allowance: list[AllowanceRule]) -> None:
        await self._change(routine, "allowance = $2", "true", _allowance_text(allowance))

    async def remove(self, routine: Routine) -> None:
        await self._execute("DELETE FROM routine WHERE id = $1", routine.id)

    async def _change(self, routine: Routine, changes: str, condition: str = "true", *values: object) -> None:
        statement = f"UPDATE routine SET revision = revision + 1, {changes} WHERE id = $1 AND {condition}"
        await self._execute(statement, routine.id, *values)

    async def _execute(self, statement: str, *values: object) -> None:
        async with self._database.connection() as conn:
            await conn.execute(statement, *values)


def name_is_taken(name: str) -> DagfuseError:
    return DagfuseError(f"There is a routine called {name} already. Remove it first, or choose another name.")


def _allowance_text(allowance: list[AllowanceRule]) -> str:
    return json.dumps([dict(rule) for rule in allowance])


def _routine(row: asyncpg.Record) -> Routine:
    parsed: dict[str, Any] = {name: json.loads(row[name]) for name in ("schedule", "allowance", "servers")}
    return Routine.model_validate({**row, **parsed})
