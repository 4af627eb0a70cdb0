"""Starts what is due, and takes up what was cut off. Every `serve` does this, and PostgreSQL says which one wins.

It keeps nothing of its own. A due time is claimed in the transaction that stores its run's journal, so after any
crash there is either no claim, or a run that can be resumed.
"""

import asyncio
import logging
from datetime import UTC, datetime
from functools import partial
from typing import Any

from dagfuse.engine import Allowed, Engine, Services
from dagfuse.errors import StorageError
from dagfuse.models.routine import Program, Routine, Trouble
from dagfuse.routines.belonging import belongs_to
from dagfuse.routines.schedule import latest_due, next_due
from dagfuse.routines.standing import FAILURES_TO_PAUSE, next_step, stage_of, trouble_of
from dagfuse.store.routines import Occasion, Reading

log = logging.getLogger(__name__)

RECENT_RUNS = FAILURES_TO_PAUSE + 1
_POLL_S = 1.0
_POLL_WITH_NO_ROUTINES_S = 3.0
_POLL_WHILE_HELD_UP_S = 0.2
_LONGEST_RETRY_S = 10.0
_NEWS_WITHIN_S = 2.0


def args_at(program: Program, due_at: datetime) -> dict[str, Any]:
    """`dueAt` is spelt as `toISOString` spells it."""
    return program.args | {"dueAt": due_at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")}


class Scheduler:
    def __init__(self, services: Services, engine: Engine) -> None:
        self._config, self._config_file = services.config, services.config_file
        self._stored = services.store.routines
        self._engine = engine
        self._has_routines = True
        self._seen: dict[str, Trouble] = {}
        self._untold: dict[str, Trouble] = {}

    async def keep_running(self) -> None:
        delay = _POLL_S
        while True:
            try:
                delay = await self._take_steps()
            except Exception as error:  # if this loop ended, no routine would run and nobody would know
                level = logging.DEBUG if isinstance(error, StorageError) else logging.ERROR
                log.log(level, "Routines were not looked at: %r", error)
                delay = min(max(delay, _POLL_S / 2) * 2, _LONGEST_RETRY_S)
            await asyncio.sleep(delay)

    def may_run(self, routine: Routine) -> bool:
        return belongs_to(routine, self._config, self._config_file)

    async def start(self, routine: Routine, occasion: Occasion) -> str | None:
        """The run's id. None if another process was first, or a person has changed the routine since it was read."""
        if (program := await self._stored.program(routine)) is None:
            return None
        allowed = Allowed(routine.name, [dict(rule) for rule in routine.allowance], program.capabilities)
        claim = partial(self._stored.claim, routine, occasion)
        args = args_at(program, occasion.due_at)
        return await self._engine.start_routine(program.code, args, allowed, claim, is_scheduled=not occasion.by_hand)

    async def news(self) -> list[Trouble]:
        """Each trouble once, even if it has passed since. It asks the database only where there are routines."""
        if self._has_routines:
            try:
                await asyncio.wait_for(self._read(), _NEWS_WITHIN_S)
            except (StorageError, TimeoutError):
                self._has_routines = False  # until it answers again, no other reply waits for the database
        untold, self._untold = self._untold, {}
        return list(untold.values())

    async def _take_steps(self) -> float:
        """Gives the seconds until it should look again."""
        routines, now = await self._read()
        clock = asyncio.get_running_loop().time
        read_at, own = clock(), list(filter(self.may_run, routines))
        for routine in own:
            try:
                await self._take_step(routine, now)
            except StorageError:
                raise
            except Exception:  # the others must still run
                log.exception("Routine %s was not started", routine.name)
        waits = [_seconds_to_wait(routine, now) - (clock() - read_at) for routine in own]
        return max(min(waits, default=_POLL_WITH_NO_ROUTINES_S), 0.01)

    async def _take_step(self, routine: Routine, now: datetime) -> None:
        match next_step(routine, now):
            case "start":
                await self.start(routine, _occasion(routine, now))
            case "resume":
                run = routine.runs[0]
                if await self._engine.take_up(run.trace_id, run.version) and stage_of(run) == "cut off":
                    await self._stored.note_resumed(run)
            case "pause":
                await self._stored.pause_after_failures(routine)

    async def _read(self) -> Reading:
        reading = await self._stored.read(runs=RECENT_RUNS)
        self._has_routines = bool(reading.routines)
        troubles = {one.name: trouble for one in reading.routines if (trouble := trouble_of(one, reading.now))}
        names = {routine.name for routine in reading.routines}
        self._untold = {name: old for name, old in self._untold.items() if name in names and old.kind == "failed"} | {
            name: trouble
            for name, trouble in troubles.items()
            if name in self._untold or self._seen.get(name) != trouble
        }
        self._seen = troubles
        return reading


def _occasion(routine: Routine, now: datetime) -> Occasion:
    """Due times that have all passed get one run, for the latest."""
    assert routine.schedule and routine.next_due_at
    due_at = latest_due(routine.schedule, routine.next_due_at, now)
    missed_since = routine.next_due_at if due_at > routine.next_due_at else None
    return Occasion(due_at, next_due(routine.schedule, due_at), missed_since)


def _seconds_to_wait(routine: Routine, now: datetime) -> float:
    if routine.paused or routine.next_due_at is None:
        return _POLL_S
    if routine.next_due_at > now:
        return min((routine.next_due_at - now).total_seconds(), _POLL_S)
    is_waiting = bool(routine.runs) and stage_of(routine.runs[0]) == "waiting"
    return _POLL_S if is_waiting else _POLL_WHILE_HELD_UP_S
