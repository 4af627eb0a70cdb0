"""The least that an engine does, to drive programs that no compiler has touched."""

import asyncio
import json
from dataclasses import dataclass

from dagfuse.deno import Rejected, Resolved, Start, Step, TimerFired

NO_PLAN = {"name": "hooks", "nodes": [], "sites": [], "throughs": 0, "labels": {}}
CATALOGUE = {"std": ["echo", "fail"], "odd": ["then", "call"]}


def start(code, *, args_json="{}", seed="seed", clock=()):
    """The code begins on line 2 of the script."""
    return Start(f"(async function (hooks) {{\n{code}\n}})", NO_PLAN, args_json, CATALOGUE, seed, clock)


@dataclass
class Outcome:
    steps: list[Step]
    logs: list[str]

    @property
    def result(self):
        assert self.steps[-1].state == "done", self.steps[-1].failure
        return json.loads(self.steps[-1].result_json)

    @property
    def failure(self):
        assert self.steps[-1].state == "failed", self.steps[-1].result_json
        return self.steps[-1].failure

    @property
    def calls(self):
        return [call for step in self.steps for call in step.calls]


def answer(call):
    """`fail` fails, and any other tool gives its first argument back."""
    if call.path[-1] == "fail":
        return Rejected(call.id, "it broke", "std:fail", "tool")
    return Resolved(call.id, json.dumps(next(iter(json.loads(call.args_json)), None)))


async def run(pool, code, **options):
    """Answers calls in order, and fires the soonest timer when there is none."""
    async with asyncio.timeout(20), pool.lease() as sandbox:
        steps = [await sandbox.start(start(code, **options))]
        calls, timers, now = [], {}, 0
        while (step := steps[-1]).state == "idle":
            calls += step.calls
            timers |= {timer: now + delay for timer, delay in step.timers}
            for timer in step.cleared:
                del timers[timer]
            if calls:
                event = answer(calls.pop(0))
            else:
                event = TimerFired(min(timers, key=timers.get))
                now = timers.pop(event.timer_id)
            steps.append(await sandbox.deliver(event))
        return Outcome(steps, sandbox.logs)


async def result_of(pool, code, **options):
    return (await run(pool, code, **options)).result


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)
