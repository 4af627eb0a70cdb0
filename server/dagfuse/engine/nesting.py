"""Runs the capabilities that a program calls, each in a sandbox of its own."""

import asyncio
import hashlib
import itertools
import json
from collections.abc import Callable
from typing import Protocol

from dagfuse.compiler import Plan
from dagfuse.deno import Call, Step
from dagfuse.engine.capability_calls import bound_program
from dagfuse.engine.context import RunContext
from dagfuse.engine.failures import ProgramFailed
from dagfuse.engine.layers import Layers
from dagfuse.engine.ledger import Scope
from dagfuse.engine.observations import Observations
from dagfuse.engine.records import Record
from dagfuse.errors import RunError
from dagfuse.models.capability import Capability
from dagfuse.store import CapabilityUse


class Executor(Protocol):
    seen: Observations

    async def execute(self, args_json: str) -> Step: ...


class CapabilityRunner:
    def __init__(
        self, run: RunContext, scope: Scope, layers: Layers, executor_for: Callable[[RunContext, Plan, Scope], Executor]
    ) -> None:
        self._run = run
        self._scope = scope
        self._layers = layers
        self._executor_for = executor_for

    async def start(self, record: Record, capability: Capability, call: Call) -> asyncio.Task[Record]:
        """Returns once its first calls have left, as a function's would have before the caller goes on."""
        scope = self._scope_of(record, capability, call)
        task = self._run.dispatcher.start(record, self._call(record, capability, scope))
        task.add_done_callback(lambda _: scope.under_way.set())
        await scope.under_way.wait()
        if task.done():
            task.result()  # what ends the run must end it before the caller's next call
        return task

    async def _call(self, record: Record, capability: Capability, scope: Scope) -> Record:
        run = self._run
        try:
            async with run.nesting_turns[len(scope.callers)]:
                result_json = await self._execute(capability, record, scope)
            record.succeed(result_json)
            run.ledger.note_answer(record, json.loads(result_json))
        except ProgramFailed as error:
            where = f" at its line {error.line}" if error.line else ""
            record.fail(error.kind, f"{capability.name} failed{where}: {error.message}")
            record.cause = error.cause.number if error.cause else None
        finally:
            record.duration_ms = run.clock.elapsed_ms() - record.start_ms
        run.capability_uses.append(CapabilityUse(capability.hash, record.outcome == "done", record.duration_ms))
        run.journal.add_call(record)
        run.journal.add_answer(record)
        return record

    async def _execute(self, capability: Capability, record: Record, scope: Scope) -> str:
        run = self._run
        code, args_json = bound_program(capability, record.args)
        try:
            plan = await run.services.planner.plan(code, run.history.begun.strategy, run.resolver, nested=True)
        except RunError as error:
            raise ProgramFailed(error.kind, error.message, line=error.line) from None
        executor = self._executor_for(run, plan, scope)
        try:
            return (await executor.execute(args_json)).result_json or "null"
        finally:
            run.capability_logs += [f"[{capability.name}] {line}" for line in executor.seen.logs]

    def _scope_of(self, record: Record, capability: Capability, call: Call) -> Scope:
        """Named by what is asked, not by where, so that mended code finds the same tape."""
        asked = hashlib.blake2b(ascii((capability.hash, record.key[2])).encode(), digest_size=8).hexdigest()
        used = self._run.ledger.scopes
        keys = (f"{self._scope.key}/{asked}.{occurrence}" for occurrence in itertools.count(1))
        record.scope = next(key for key in keys if key not in used)
        used.add(record.scope)
        loop = self._layers.loop_of(call)
        return Scope(
            record.scope,
            (*self._scope.callers, record),
            loop and loop._replace(sites=self._layers.sites_that_ask(capability.tools_used)),
        )
