"""How quickly the dashboard's pages answer, over HTTP, with a large store and with large runs.

    python -m benchmarks.dashboard [--traces 1000000] [--home DIR]

With --home, the seeded database is kept, and shared with benchmarks.store.
"""

import os
import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2

import dagfuse
from benchmarks.store import run_from_command_line, seed
from dagfuse.app import Dagfuse
from dagfuse.store import TraceFilter
from dagfuse.web import serve_dashboard
from tests.support.servers import CallLog

ROUNDS = 7
LISTS = [
    "/",
    "/?status=error",
    "/?status=interrupted",
    "/?tool=db:query&within=day",
    "/?tool=legacy:fetch",
    "/?tool=vault:rotate",
    "/?search=users+invoices",
    "/?search=zeppelin",
    "/?search=0badc0de",
    "/?tool=rotat",
    "/?search=quarterly&status=error&tool=git:audit",
    "/?status=error&tool=cache:get",
    "/approvals",
    "/capabilities",
    "/servers",
]


def steps(count: int) -> str:
    """A plan of three logical tasks a step."""
    step = "const v{0} = await mcp.db.echo({{ value: total }}); total = Math.abs(v{0}.value - {0});"
    return "\n".join(["let total = 0;", *map(step.format, range(count))])


PROGRAMS = {
    "a run of 3 tasks": steps(1),
    "a run of 60 tasks": steps(20),
    "a run of 3,000 tasks": steps(1000),
    "a loop of 5,000 calls": "for (let i = 0; i < 5000; i++) await mcp.db.echo({ value: i });",
    "a question of 10,000 rows": "for (let i = 0; i < 10_000; i++) await mcp.db.send({ to: `u${i}@example.com` });",
}


async def pages(fuse: Dagfuse) -> dict[str, str]:
    [old] = await fuse.store.traces.list(TraceFilter(until=datetime.now(UTC) - timedelta(days=200), limit=1))
    found = {path: path for path in LISTS}
    found |= {"the list, 200 days back": f"/?before={old.trace_id}", "a run, 200 days back": f"/traces/{old.trace_id}"}
    found["the list, paged to newer runs"] = f"/?after={old.trace_id}&status=error"
    for label, code in PROGRAMS.items():
        reply = await fuse.execute(code)
        assert reply.status in ("ok", "waiting"), reply.error
        found[label] = f"/traces/{reply.trace_id}"
    return found


async def report(client: httpx2.AsyncClient, label: str, path: str) -> None:
    spans, cpu_began = [], time.process_time()
    for _ in range(ROUNDS):
        began = time.perf_counter()
        page = (await client.get(path)).raise_for_status()
        spans.append((time.perf_counter() - began) * 1000)
    cpu_ms = (time.process_time() - cpu_began) * 1000 / ROUNDS
    print(f"{label:50}{statistics.median(spans):9.0f}{max(spans):9.0f}{cpu_ms:12.0f}{len(page.content) / 1000:7.0f}")


async def main(count: int, home: Path) -> None:
    os.environ["DAGFUSE_HOME"] = str(home)
    os.environ.pop("DAGFUSE_DATABASE_URL", None)
    config = {"mcpServers": {"db": CallLog(os.devnull).server("db")}, "learning": {"enabled": False}}
    async with (
        dagfuse.open(config) as fuse,
        serve_dashboard(fuse) as dashboard,
        httpx2.AsyncClient(base_url=dashboard.url, trust_env=False, timeout=60) as client,
    ):
        await seed(fuse.store, count)
        await client.get(dashboard.sign_in_link)
        print(f"{f'With {count:,} traces, in ms':50}{'median':>9}{'slowest':>9}{'Python CPU':>12}{'kB':>7}")
        for label, path in (await pages(fuse)).items():
            await report(client, label, path)


if __name__ == "__main__":
    run_from_command_line(main, __doc__)
