"""What one large run adds to a fresh server's peak memory, on Linux. Run: uv run python -m benchmarks.large_runs"""

import json
import re
from pathlib import Path

from benchmarks.rig import Rig, table_row

TEXT = 'const text = "x".repeat(1e6);'
PROGRAMS = {
    "400 reads with arguments of 1 MB": f"{TEXT} for (let i = 0; i < 400; i++) await mcp.db.query(text + i)",
    "400 writes with arguments of 1 MB": f'{TEXT} for (let i = 0; i < 400; i++) await mcp.db.set("k", text + i)',
    "200 reads with answers of 1 MB": "for (let i = 0; i < 200; i++) console.log((await mcp.db.rows(16500 + i))[0])",
}


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def growth(rig: Rig, code: str) -> str:
    client = rig.serve()
    try:
        client.reply("execute", code='await mcp.db.set("k", await mcp.db.echo(1))')
        before, reply = peak_mb(client.process.pid), client.reply("execute", code=code)
        while reply["status"] == "running":
            reply = client.reply("resume", traceId=reply["traceId"])
        assert reply["status"] == "ok", reply
        return f"{peak_mb(client.process.pid) - before:.0f} MB"
    finally:
        client.close()


with Rig() as rig:
    config = rig.home / "config.json"
    patient = {"limits": {"timeoutMs": 1_800_000}, "learning": {"enabled": False}}
    config.write_text(json.dumps(json.loads(config.read_text()) | patient))
    table_row("run", "growth", header=True)
    for name, program in PROGRAMS.items():
        table_row(name, growth(rig, program))
