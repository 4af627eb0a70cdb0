"""How long a person waits for the question of a large job. Run: uv run python -m benchmarks.rehearsal_scale

The time goes from `execute` to the question, less that of the same program with its writes taken out. The CPU time is
the gateway's own, without its sandboxes.
"""

import asyncio
import json
import os
import re
import statistics
import time

import dagfuse
from benchmarks.rig import Rig, table_row

SIZES = (1_000, 10_000)
REPEATS = 5
ROWS = "const rows = await mcp.db.rows(args.n);"
JOBS = {
    "a loop": f"{ROWS} for (const row of rows) await mcp.db.set(row.name, row.score)",
    "a `Promise.all`": f"{ROWS} await Promise.all(rows.map((row) => mcp.db.set(row.name, row.score)))",
    "every other write uses an answer": f"""{ROWS} for (const row of rows.slice(args.n / 2)) {{
        const made = await mcp.db.increment(row.name); await mcp.db.set(`${{row.name}} copy`, made.value) }}""",
    "each write holds the time": f"{ROWS} for (const row of rows) await mcp.db.set(row.name, Date.now())",
}
WRITE = re.compile(r"mcp\.db\.(set|increment)")


async def seconds_to_ask(fuse: dagfuse.Dagfuse, code: str, size: int) -> tuple[float, float]:
    """Wall and CPU."""
    asked = []

    async def refuse(question: dagfuse.Question) -> bool:
        asked.append((time.perf_counter(), time.process_time(), len(question.calls), question.complete))
        return False

    began = time.perf_counter()
    reply = await fuse.execute(WRITE.sub("Array.of", code), args={"n": size})
    assert reply.status == "ok", reply
    reading = time.perf_counter() - began
    began, cpu_began = time.perf_counter(), time.process_time()
    await fuse.execute(code, args={"n": size}, approve=refuse)
    ((wall, cpu, rows, complete),) = asked
    assert (rows, complete) == (size, True), (rows, complete)
    return wall - began - reading, cpu - cpu_began


async def main(rig: Rig) -> None:
    config = json.loads((rig.home / "config.json").read_text())
    config |= {
        "policy": {},
        "limits": {"toolCalls": 2 * max(SIZES), "timeoutMs": 900_000},
        "learning": {"enabled": False},
    }
    table_row("job", *(f"{size:,} writes" for size in SIZES), header=True)
    async with dagfuse.open(config) as fuse:
        for name, code in JOBS.items():
            cells = []
            for size in SIZES:
                times = [await seconds_to_ask(fuse, code, size) for _ in range(REPEATS)]
                wall, cpu = map(statistics.median, zip(*times, strict=True))
                cells.append(f"{wall:.2f} s (CPU {cpu:.2f} s)")
            table_row(name, *cells)


if __name__ == "__main__":
    with Rig() as rig:
        os.environ["DAGFUSE_DATABASE_URL"] = rig.database_url
        asyncio.run(main(rig))
