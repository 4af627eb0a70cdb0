"""An installation of dagfuse for a test: a home, a database, a config, and the processes that serve them."""

import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

from tests.support.servers import CallLog

COMMAND = [sys.executable, "-m", "dagfuse"]
SEND = 'await mcp.db.set({ key: "k", value: 1 }); return await mcp.db.send({ to: "ada@example.com" })'
AVERAGE = """const users = await mcp.db.query({ sql: "SELECT * FROM users" });
const active = users.filter((u) => u.active);
const total = active.reduce((sum, u) => sum + u.age, 0);
return Math.round(total / active.length);
"""
OVERLAPPING = """const tags = [];
for (const tag of [1, 2]) tags.push((await mcp.db.wait({ ms: 300, tag })).tag);
await mcp.db.increment({ key: "n" });
for (const tag of ["a", "b"]) await mcp.db.increment({ key: (await mcp.db.wait({ ms: 100, tag })).tag });
return tags;
"""
"""Its second read is early, and its third alone."""


@dataclass
class HttpServer:
    process: subprocess.Popen
    url: str


class Site:
    """Its one upstream is `db`. Sending an email needs approval, and nothing else does."""

    def __init__(self, folder, database_url):
        self.folder = folder
        self.log = CallLog(folder / "calls.log")
        self.stderr = folder / "stderr.log"
        self.variables = {
            "DAGFUSE_HOME": str(folder / "home"),
            "DAGFUSE_DATABASE_URL": database_url,
            "DAGFUSE_CONFIG": str(folder / "config.json"),
        }
        self.configure()

    def configure(self, **sections):
        defaults = {
            "mcpServers": {"db": self.log.server("db")},
            "policy": {"allow": ["*"], "ask": ["db:send"]},
            "learning": {"enabled": False},
        }
        (self.folder / "config.json").write_text(json.dumps(defaults | sections))

    @property
    def env(self):
        return {name: value for name, value in os.environ.items() if not name.startswith("DAGFUSE_")} | self.variables

    @contextlib.contextmanager
    def process(self, *words, env=None, **streams):
        with self.stderr.open("wb") as stderr:
            streams.setdefault("stderr", stderr)
            process = subprocess.Popen([*COMMAND, *words], env=self.env | (env or {}), **streams)
        with process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(20)
                finally:
                    process.kill()

    @contextlib.contextmanager
    def http_server(self, *words, **env):
        with self.process("serve", "--http", "0", *words, env=env) as process:
            deadline = time.monotonic() + 60
            while not (ports := [entry["port"] for entry in self.logged() if "port" in entry]):
                assert process.poll() is None and time.monotonic() < deadline, self.stderr.read_text()
                time.sleep(0.02)
            yield HttpServer(process, f"http://127.0.0.1:{ports[0]}")

    def logged(self):
        """Every whole line on stderr, each of which must be JSON."""
        return [json.loads(line) for line in self.stderr.read_bytes().split(b"\n")[:-1]]
