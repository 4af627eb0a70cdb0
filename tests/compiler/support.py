"""Compiles programs, and runs them in a real sandbox whose tool calls are answered here."""

import json
from dataclasses import dataclass, field

from dagfuse.compiler import CalledTool, ToolFacts, analyse, build_plan, clean_message, executed_path, read_source
from dagfuse.config import OptimizationConfig
from dagfuse.deno import Rejected, Resolved, Start, TimerFired

NO_HOOKS = {"name": "$df", "nodes": [], "sites": [], "throughs": 0, "labels": {}}


def facts_for(program):
    """Tools of the server `read` only read, `slow` ones may not overlap, and the rest write."""
    return {
        path: ToolFacts(
            ":".join(path[:2]),
            read_only=path[0] in ("read", "slow"),
            overlappable=path[0] == "read",
            why_not="it is listed in policy.sequential" if path[0] == "slow" else None,
        )
        for path in program.tool_paths
    }


def program_of(javascript):
    source = read_source(javascript, 10**7)
    return analyse(source, source.text, None)


def plan_of(javascript, **options):
    program = program_of(javascript)
    return build_plan(program, facts_for(program), OptimizationConfig(**options))


@dataclass
class Run:
    result: object = None
    error: str | None = None
    position: tuple[int, int] | None = None
    logs: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    gates: list = field(default_factory=list)
    probes: dict = field(default_factory=dict)
    path: list = field(default_factory=list)
    plan: object = None

    @property
    def behaviour(self):
        return self.result, self.error, self.logs, [(call.path, call.args_json) for call in self.calls]

    def probe(self, node_id):
        return next(self.probes.get(node.index) for node in self.plan.nodes if node.id == node_id)


def _first_argument(call):
    return next(iter(json.loads(call.args_json)), None)


async def _drive(sandbox, script, hooks, args):
    """Every tool gives its first argument back, but one named `fail`. Answers come in the order of the calls."""
    run, events = Run(), []
    step = await sandbox.start(Start(script, hooks, json.dumps(args or {}), {}, "seed"))
    while True:
        run.probes |= {probe.node: probe for probe in step.probes}
        if step.state == "gate":
            run.gates.append(step.layer)
            step = await sandbox.open_layer()
            continue
        if step.state != "idle":
            break
        run.calls += step.calls
        for call in step.calls:
            fails = call.path[-1] == "fail"
            events.append(
                Rejected(call.id, "failed") if fails else Resolved(call.id, json.dumps(_first_argument(call)))
            )
        events += [TimerFired(timer) for timer, _ in step.timers]
        step = await sandbox.deliver(events.pop(0))
    run.logs = sandbox.logs
    if step.failure:
        run.error, run.position = step.failure.message, next(iter(step.failure.frames), None)
    else:
        run.result = json.loads(step.result_json)
    return run


async def run_planned(pool, code, args=None, **options):
    source = read_source(code, 10**7)
    async with pool.lease() as sandbox:
        prepared = await sandbox.prepare(source.text)
        program = analyse(source, prepared.javascript, prepared.source_map)
        plan = build_plan(program, facts_for(program), OptimizationConfig(**options))
        run = await _drive(sandbox, plan.script, plan.hooks, args)
    run.plan = plan
    run.error = run.error and clean_message(plan, run.error)
    run.position = run.position and plan.locate(*run.position)
    called = [CalledTool(":".join(call.path[:2]), call.node, call.after) for call in run.calls]
    run.path = executed_path(plan, run.probes, called)
    return run


async def run_plain(pool, javascript, args=None):
    """The same sandbox and tools, with no compiler."""
    async with pool.lease() as sandbox:
        return await _drive(sandbox, f"(() => (async function(){{{javascript}\n}})())", NO_HOOKS, args)
