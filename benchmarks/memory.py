"""Memory of Python and Deno together, idle and over many runs. Run: uv run python -m benchmarks.memory [RUNS]"""

import contextlib
import sys
import time

import psutil

from benchmarks.rig import Rig, table_row

PROGRAMS = [
    "const v@ = [1, 2, 3].map((x) => x * @); return v@.length",
    "const v@ = await mcp.db.query({}); return v@.filter((u) => u.active).length",
    "for (const v@ of [1, 2, 3]) await mcp.db.echo({ value: v@ })",
    "await mcp.db.set({ key: 'k', value: @ })",
    "null.v@",
]
SETTLE_SECONDS = 5


def megabytes(server: psutil.Process) -> tuple[float, float]:
    """Resident, which counts a shared page once for each process that has it."""
    sandboxes = 0
    for child in server.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            sandboxes += child.memory_info().rss if child.name().startswith("deno") else 0
    return server.memory_info().rss / 1e6, sandboxes / 1e6


def show(moment: str, server: psutil.Process) -> None:
    python, deno = megabytes(server)
    table_row(moment, *(f"{size:.0f} MB" for size in (python, deno, python + deno)))


runs = int(sys.argv[1]) if sys.argv[1:] else 50_000
with Rig() as rig:
    client = rig.serve()
    try:
        process = psutil.Process(client.process.pid)
        table_row("when", "Python", "Deno", "together", header=True)
        client.reply("execute", code="await mcp.db.echo({})")
        time.sleep(SETTLE_SECONDS)
        show("idle", process)
        for number in range(1, runs + 1):
            client.reply("execute", code=PROGRAMS[number % len(PROGRAMS)].replace("@", str(number)))
            if number % (runs // 5) == 0:
                show(f"busy, after {number:,} runs", process)
        time.sleep(SETTLE_SECONDS)
        show("idle again", process)
    finally:
        client.close()
