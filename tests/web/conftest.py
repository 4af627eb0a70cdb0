"""A real dagfuse, with the suite's upstream behind it, and its dashboard on a real port."""

import html
import re
from dataclasses import dataclass

import httpx2
import pytest

import dagfuse
from dagfuse.web import serve_dashboard
from tests.support.servers import CallLog

AVERAGE = """const users = await mcp.db.query({ sql: "SELECT * FROM users" });
const active = users.filter((u) => u.active);
const totalAge = active.reduce((s, u) => s + u.age, 0);
const count = active.length;
const avg = totalAge / count;
const rounded = Math.round(avg);"""

LOOP = """const keys = ["a", "b", "c"];
for (const key of keys) {
  await mcp.db.get({ key });
}"""

FAILING = """await mcp.db.get({ key: "a" });
console.log("<b>so far so good</b>");
await mcp.db.fail({ message: "<i>no such row</i>" });"""

SENDING = 'await mcp.db.send(args); return "sent";'


@dataclass
class Site:
    fuse: object
    dashboard: object
    log: CallLog

    async def run(self, code, status="ok", **options):
        reply = await self.fuse.execute(code, **options)
        assert reply.status == status, reply
        return reply


@pytest.fixture
async def site(home, database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGFUSE_DATABASE_URL", database_url)
    log = CallLog(tmp_path / "calls.log")
    servers = {"db": log.server("db"), "broken": log.server("broken", needs_file=tmp_path / "absent")}
    config = {"mcpServers": servers, "policy": {"deny": ["db:crash"]}, "learning": {"enabled": False}}
    async with dagfuse.open(config) as fuse, serve_dashboard(fuse) as dashboard:
        yield Site(fuse, dashboard, log)


def client_of(url):
    return httpx2.AsyncClient(base_url=url, follow_redirects=True, trust_env=False, verify=False)


@pytest.fixture
async def stranger(site):
    async with client_of(site.dashboard.url) as client:
        yield client


@pytest.fixture
async def owner(site):
    async with client_of(site.dashboard.url) as client:
        await client.get(site.dashboard.sign_in_link)
        yield client


def hidden_fields(page):
    return {name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', page.text)}


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.text)).split())
