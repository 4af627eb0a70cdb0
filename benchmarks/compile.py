"""How long compiling takes, and what the hooks cost a hot loop. Run: uv run python benchmarks/compile.py"""

import asyncio
import json
import subprocess
import time

from deno import find_deno_bin

from dagfuse.compiler import Plan, ToolFacts, analyse, build_plan, read_source
from dagfuse.config import LimitsConfig, OptimizationConfig
from dagfuse.deno import SandboxPool, Start

TWENTY_LINES = """\
const users@ = await mcp.db.query({ sql: "SELECT * FROM users" });
const orders@ = await mcp.db.query({ sql: "SELECT * FROM orders" });
const active@ = users@.filter((u) => u.active);
const total@ = active@.reduce((sum, u) => sum + u.age, 0);
const average@ = Math.round(total@ / active@.length);
const sent@ = [];
for (const user of active@) {
  const own = orders@.filter((o) => o.user === user.id);
  if (own.length > 0) {
    await mcp.email.send({ to: user.email, subject: "Thanks" });
    sent@.push(user.email);
  }
}
try {
  await mcp.log.info({ message: `Wrote to ${sent@.length}` });
} catch (error) {
  console.log(error.message);
}
const report@ = { average: average@, sent: sent@ };
console.log(report@);
"""

HOT_LOOP = """\
const started = Date.now();
let total = 0;
for (let i = 0; i < 1e7; i++) total += i;
return [Date.now() - started, total];
"""
HOT_LOOP_RUNS = 21

OPTIONS = OptimizationConfig()


def compile_program(code: str) -> Plan:
    source = read_source(code, 10**7)
    program = analyse(source, source.text, None)
    facts = {path: ToolFacts(":".join(path), path[0] == "db", path[0] == "db") for path in program.tool_paths}
    plan = build_plan(program, facts, OPTIONS)
    plan.view(full=False)
    return plan


def compile_ms(lines: int) -> float:
    """The best of many, in CPU time: the rest is other work on the machine."""
    code = "".join(TWENTY_LINES.replace("@", str(block)) for block in range(lines // 20))
    times = []
    for _ in range(max(3, 20_000 // lines)):
        started = time.process_time()
        compile_program(code)
        times.append(time.process_time() - started)
    return min(times) * 1000


def plain_loop_ms() -> float:
    script = f"console.log(JSON.stringify(await (async function () {{{HOT_LOOP}}})()))"
    done = subprocess.run([find_deno_bin(), "run", "-"], input=script, capture_output=True, text=True, check=True)
    return float(json.loads(done.stdout)[0])


async def planned_loop_ms(pool: SandboxPool) -> float:
    plan = compile_program(HOT_LOOP)
    layers = list(range(len(plan.physical.layers)))
    async with pool.lease() as sandbox:
        step = await sandbox.start(Start(plan.script, plan.hooks, "{}", {}, "seed", open_layers=layers))
    assert step.result_json, step
    return float(json.loads(step.result_json)[0])


async def main() -> None:
    for lines in (20, 100, 1_000, 10_000):
        spent = compile_ms(lines)
        print(f"compile {lines:>6,} lines: {spent:8.2f} ms, {spent / lines * 1000:5.1f} µs a line")
    async with SandboxPool(LimitsConfig()) as pool:
        pairs = [(plain_loop_ms(), await planned_loop_ms(pool)) for _ in range(HOT_LOOP_RUNS)]
    plain, planned = (min(times) for times in zip(*pairs, strict=True))
    print(f"10^7 additions: {planned:.0f} ms, against {plain:.0f} ms in plain Deno ({planned / plain:.2f}×)")


if __name__ == "__main__":
    asyncio.run(main())
