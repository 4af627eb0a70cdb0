"""Routines, as a person makes and manages them. The MCP server uses `warnings` alone."""

import builtins
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from dagfuse.engine import Engine, Services
from dagfuse.engine.capabilities.binding import bind_parameters, bound_program
from dagfuse.errors import DagfuseError, NotFoundError
from dagfuse.models.routine import Draft, Program, Routine, Trouble
from dagfuse.previews import was_cut
from dagfuse.redaction.patterns import MASK
from dagfuse.routines.drafting import Drafter, check_name, read_allowance
from dagfuse.routines.schedule import first_due, read_schedule
from dagfuse.routines.scheduler import RECENT_RUNS, Scheduler
from dagfuse.routines.standing import trouble_of, unfinished_run
from dagfuse.store.routines import Occasion, name_is_taken

_MOST_WARNINGS = 3
_ONLY_A_CALL = re.compile(r"\s*(?:return )?await mcp\.(\w+)\.(\w+)\(args\);?\s*")
# A stored program has stars where a secret stood in it.
_STARRED_OUT = re.compile(r"\*{4,}[\"'`@]|[\"'`=]\*{4,}|Bearer \*{4,}")


class Routines:
    def __init__(self, services: Services, engine: Engine, rules_are_read: Callable[[], Awaitable[None]]) -> None:
        self._store, self._stored = services.store, services.store.routines
        self._config_file = services.config_file
        self._rules_are_read = rules_are_read
        self._drafter = Drafter(services, engine)
        self._scheduler = Scheduler(services, engine)

    async def keep_running(self) -> None:
        await self._rules_are_read()
        await self._scheduler.keep_running()

    async def program_of_capability(self, name: str, args: Mapping[str, Any]) -> Program:
        if (capability := await self._store.capabilities.get(name)) is None:
            raise NotFoundError(f"No capability is called {name}. `dagfuse capabilities` lists them.")
        given = bind_parameters(capability, [dict(args)], 0)
        code, _ = bound_program(capability, given)
        constants = {parameter.name for parameter in capability.parameters if parameter.constant}
        return Program(code=code, args={key: value for key, value in given.items() if key not in constants})

    async def program_of_run(self, trace_id: str, args: Mapping[str, Any]) -> Program:
        code = (await self._store.traces.get(trace_id)).code
        if was_cut(args):
            raise DagfuseError("args has a … where the run's trace cut a long value short. Give the whole value.")
        if (call := _ONLY_A_CALL.fullmatch(code)) and await self._store.capabilities.get(
            name := ":".join(call.groups())
        ):
            return await self.program_of_capability(name, args)  # called with `args` whole, it would refuse dueAt
        if _STARRED_OUT.search(code):
            raise DagfuseError(
                "This run's code held a secret, which was not stored. Have the program take it from args, "
                "or make the routine from a file with `dagfuse routines add`."
            )
        return Program(code=code, args=dict(args))

    async def draft(
        self,
        name: str,
        program: Program,
        *,
        cron: str | None = None,
        zone: str | None = None,
        every: str | None = None,
        allow: Iterable[object] | None = None,
    ) -> Draft:
        """Rehearses it, and sends no write. Without `allow`, an allowance is proposed."""
        check_name(name)
        schedule = read_schedule(cron, zone, every)
        allowance = None if allow is None else read_allowance(allow)
        if MASK in repr(program.args):
            raise DagfuseError(f"args has {MASK} where a secret was not stored. Give the secret itself.")
        if (await self._stored.read(name, runs=0)).routines:
            raise name_is_taken(name)
        await self._rules_are_read()
        now = await self._stored.now()
        return await self._drafter.draft(
            name, program, schedule, allowance, first_due(schedule, now) if schedule else now
        )

    async def add(self, draft: Draft, by: str) -> Routine:
        """For a draft that a person has approved."""
        due_at = first_due(draft.schedule, await self._stored.now()) if draft.schedule else None
        await self._stored.add(draft, due_at, self._config_file, by)
        return await self.get(draft.name)

    async def list(self) -> builtins.list[Routine]:
        return await self._read(None, RECENT_RUNS)

    async def get(self, name: str, runs: int = RECENT_RUNS) -> Routine:
        if found := await self._read(name, max(runs, RECENT_RUNS)):
            return found[0]
        raise NotFoundError(f"No routine is called {name:.80}. `dagfuse routines` lists them.")

    async def masked_program(self, routine: Routine) -> Program:
        return self.masked(await self._stored.program(routine) or Program(code=""))

    def masked(self, program: Program) -> Program:
        redactor = self._store.redactor.knowing_program(program.code, program.args)
        return Program(code=redactor.code(program.code), args=redactor.masked(program.args))

    async def start(self, name: str) -> str:
        """Gives the id of a run to `resume`: a new one, unless the last is unfinished. The schedule stays as it is."""
        await self._rules_are_read()
        while True:
            routine = await self.get(name)
            if not self._scheduler.may_run(routine):
                config = f"the config {routine.config_file}" if routine.config_file else "another config"
                raise DagfuseError(f"Routine {name} was approved with {config}, whose servers are not this one's.")
            if run := unfinished_run(routine):
                return run.trace_id
            occasion = Occasion(await self._stored.now(), routine.next_due_at, by_hand=True)
            if trace_id := await self._scheduler.start(routine, occasion):
                return trace_id

    async def pause(self, name: str) -> Routine:
        await self._stored.pause(await self.get(name))
        return await self.get(name)

    async def unpause(self, name: str) -> Routine:
        """The due times that passed meanwhile are not caught up."""
        routine = await self.get(name)
        due_at = first_due(routine.schedule, await self._stored.now()) if routine.schedule else None
        await self._stored.unpause(routine, due_at)
        return await self.get(name)

    async def allow(self, name: str, rules: Iterable[object]) -> Routine:
        """Replaces the allowance, from the next run on."""
        await self._stored.set_allowance(await self.get(name), read_allowance(rules))
        return await self.get(name)

    async def remove(self, name: str) -> Routine:
        """Its traces stay."""
        routine = await self.get(name)
        await self._stored.remove(routine)
        return routine

    async def troubles(self) -> builtins.list[Trouble]:
        return [routine.trouble for routine in await self.list() if routine.trouble]

    async def news(self) -> builtins.list[Trouble]:
        """The troubles that this process has not passed on before."""
        return await self._scheduler.news()

    async def warnings(self) -> builtins.list[str]:
        """The news, for a model."""
        news = await self.news()
        told = [f"{trouble.message} (This is not about your call. Tell the user.)" for trouble in news[:_MOST_WARNINGS]]
        more = len(news) - len(told)
        return [*told, f"So it is with {more} more. `dagfuse routines` lists them."] if more else told

    async def _read(self, name: str | None, runs: int) -> builtins.list[Routine]:
        await self._store.outbox.flush()
        routines, now = await self._stored.read(name, runs=runs)
        return [routine.model_copy(update={"trouble": trouble_of(routine, now)}) for routine in routines]
