"""What fusion, overlap and the journal cost or save; reply sizes. Run: uv run python -m benchmarks.runs"""

import functools
import json

from benchmarks.rig import Rig, median_ms, table_row
from tests.support.stdio_client import StdioClient

AVERAGE = """const users = await mcp.db.query({ sql: "SELECT * FROM users" });
const active = users.filter((u) => u.active);
const totalAge = active.reduce((s, u) => s + u.age, 0);
const count = active.length;
const avg = totalAge / count;
const rounded = Math.round(avg);"""
CHAIN = "const v0 = await mcp.db.query({});" + "".join(f"const v{i + 1} = v{i}.map((u) => u);" for i in range(50))
EIGHT = "return [" + ", ".join(f"await mcp.db.wait({{ ms: 100, tag: {i} }})" for i in range(8)) + "]"
SIXTY_FOUR = """const tags = Array.from({ length: 64 }, (_, i) => i), out = [];
for (const tag of tags) out.push(await mcp.db.wait({ ms: 100, tag }));
return out.length"""
ROWS = "return (await mcp.db.rows({ n: 1000 })).filter((row) => row.score > 97).map((row) => row.id)"


def run(client: StdioClient, code: str, **options: object) -> dict:
    reply = client.reply("execute", code=code, **options)
    assert reply["status"] == "ok", reply
    return reply


def fusion(client: StdioClient) -> None:
    table_row("program", "rounds, `none`", "rounds, fused", "time, `none`", "time, fused", header=True)
    for name, code in (("a read and 5 operations", AVERAGE), ("a read and a chain of 50", CHAIN)):
        # A space tells the two apart for the plan cache, which keeps one plan for each program.
        runs = [functools.partial(run, client, code + " ", strategy="none"), functools.partial(run, client, code)]
        rounds = [client.reply("trace", traceId=one()["traceId"])["physicalExecution"]["rounds"] for one in runs]
        table_row(name, *rounds, *(f"{ms:.2f} ms" for ms in median_ms(200, *runs)))


def overlap(client: StdioClient) -> None:
    eight, sixty_four = median_ms(5, lambda: run(client, EIGHT), lambda: run(client, SIXTY_FOUR))
    print(f"8 reads of 100 ms: {eight:.0f} ms. A loop of 64: {sixty_four:.0f} ms.")


def journal(client: StdioClient) -> None:
    for count, repeats in ((1, 200), (100, 20)):
        loop = f"for (let i = 0; i < {count}; i++) await mcp.db."
        reads, writes = median_ms(
            repeats,
            lambda loop=loop: run(client, loop + "get('k')"),
            lambda loop=loop: run(client, loop + "set('k', 1)"),
        )
        print(f"In a run of {count}, a write takes {(writes - reads) / count:.2f} ms longer than a read.")


def reply_size(client: StdioClient, rig: Rig) -> None:
    direct = StdioClient([rig.upstream["command"], *rig.upstream["args"]])
    theirs = len(direct.call("rows", n=1000)["content"][0]["text"])
    direct.close()
    ours = len(client.call("execute", code=ROWS)["content"][0]["text"])
    listing = len(json.dumps(client.receive(client.send("tools/list", {}))["tools"]))
    print(f"20 ids out of 1,000 rows: {ours:,} characters, against {theirs:,} directly. tools/list: {listing:,}.")


with Rig() as rig:
    server = rig.serve()
    try:
        fusion(server)
        overlap(server)
        journal(server)
        reply_size(server, rig)
    finally:
        server.close()
