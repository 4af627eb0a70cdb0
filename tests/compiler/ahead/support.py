"""Runs programs in a real sandbox, and looks ahead while they wait."""

import json
from dataclasses import dataclass, field

from dagfuse.compiler import build_plan
from dagfuse.config import OptimizationConfig
from dagfuse.deno import Look, Rejected, Resolved, Start, TimerFired
from tests.compiler.support import facts_for, program_of


@dataclass
class Watched:
    calls: list = field(default_factory=list)
    """The first argument of each call, and "timer" for each timer that was set."""
    sights: list = field(default_factory=list)
    """For each look: how many calls had been made, the first argument of each sure read, and the obstacle."""
    result: object = None
    error: str | None = None


def _sure_reads(sight):
    """As the host does, it goes no further than the first tool that is not a read."""
    for call in sight.calls:
        if call.path[0] != "read":
            return
        if call.args_json is not None:
            yield json.loads(call.args_json)[0]


async def watch(pool, code, answer=lambda first: {"v": first}, *, looks=1):
    """A tool named `fail` fails. Each of the first `looks` waits has a look."""
    program = program_of(code)
    plan = build_plan(program, facts_for(program), OptimizationConfig())
    layers = list(range(len(plan.physical.layers)))
    start = Start(plan.script, plan.hooks, '{"list": [1, 2, 3]}', {}, "seed", open_layers=layers)
    watched, delivered, due, clock = Watched(), [], [], []
    async with pool.lease() as sandbox:
        step = await sandbox.start(start)
        while step.state == "idle":
            clock += step.clock
            for call in step.calls:
                watched.calls.append(first := json.loads(call.args_json)[0])
                fails = call.path[-1] == "fail"
                due.append(Rejected(call.id, "failed") if fails else Resolved(call.id, json.dumps(answer(first))))
            due += [TimerFired(timer) for timer, _ in step.timers]
            watched.calls += ["timer"] * len(step.timers)
            if len(watched.sights) < looks:
                waiting = [event.call_id for event in due if not isinstance(event, TimerFired)]
                look = Look(plan.look_ahead_script, program.hook, start, clock, delivered, waiting, [], 60_000)
                sight = await sandbox.look_ahead(look)
                watched.sights.append((len(watched.calls), list(_sure_reads(sight)), sight.obstacle))
            delivered.append(due.pop(0))
            step = await sandbox.deliver(delivered[-1])
    watched.error = step.failure and step.failure.message
    watched.result = step.result_json and json.loads(step.result_json)
    return watched
