"""Programs against the reference servers from npm. Those from PyPI are in mcp_server/test_official.py."""

import asyncio
import contextlib
import os
import subprocess
from urllib.parse import quote

import pytest

import dagfuse
from tests.support import node
from tests.upstream.calling import value_of


def from_npm(package, *args, **entry):
    program, script = node.command(package)
    return {"command": program, "args": [script, *args], **entry}


@pytest.fixture
def programs(home, database_url, monkeypatch):
    """`async with programs(servers) as run`, where `await run(code)` gives the result of a run that succeeded."""
    monkeypatch.setenv("DAGFUSE_DATABASE_URL", database_url)

    @contextlib.asynccontextmanager
    async def programs(servers):
        async with dagfuse.open({"mcpServers": servers, "policy": {"allow": ["*"]}}) as fuse:

            async def run(code, **args):
                reply = await fuse.execute(code, args=args)
                assert reply.status == "ok", reply.error
                return reply.result

            yield run

    return programs


async def test_filesystem_and_memory(programs, tmp_path):
    folder = (tmp_path / "files").resolve()
    folder.mkdir()
    servers = {
        "fs": from_npm("server-filesystem", str(folder)),
        "memory": from_npm("server-memory", env={"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}),
    }
    code = """
        const names = Array.from({ length: 20 }, (_, n) => `thing ${n}`);
        await mcp.fs.writeFile(args.file, JSON.stringify(names));
        await mcp.fs.edit_file({ path: args.file, edits: [{ old_text: "thing 0", new_text: "x" }], dry_run: true });
        const saved = JSON.parse(await mcp.fs.read_text_file(args.file));
        const remember = (name) => mcp.memory.create_entities([{ name, entityType: "thing", observations: [] }]);
        await Promise.all(saved.map(remember));
        const outside = await mcp.fs.list_directory(args.parent).catch((error) => error.message);
        return [(await mcp.read_graph()).entities.map((entity) => entity.name), outside];
    """
    async with programs(servers) as run:
        names, outside = await run(code, file=str(folder / "names.json"), parent=str(tmp_path))
    assert names == [f"thing {n}" for n in range(20)]
    assert "outside allowed directories" in outside


async def test_filesystem_takes_its_folders_from_the_roots(programs, tmp_path):
    (tmp_path / "a.txt").write_text("é")
    async with programs({"fs": from_npm("server-filesystem", roots=[str(tmp_path)])}) as run:
        assert await run("return await mcp.fs.read_text_file(args.file)", file=str(tmp_path / "a.txt")) == "é"


@contextlib.asynccontextmanager
async def everything_over(transport):
    if transport == "stdio":
        yield from_npm("server-everything")
        return
    program, script = node.command("server-everything")
    argv = [program, "--import", (node.PROJECT / "loopback.mjs").as_uri(), script, transport]
    server = await asyncio.create_subprocess_exec(
        *argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={"PATH": os.defpath}
    )
    try:
        port = (await server.stdout.readuntil(b"port ") and await server.stdout.readline()).decode().strip()
        yield {"url": f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"}
    finally:
        server.kill()
        await server.wait()


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
async def test_everything(programs, transport):
    code = """
        const all = mcp.everything;
        const links = await all.getResourceLinks(2);
        return {
          sum: await all.getSum(2, 3),
          weather: Object.keys(await all.getStructuredContent("Chicago")),
          picture: (await all.getTinyImage()).map((block) => block.type),
          resource: typeof (await all.readResource(links.at(-1).uri)),
          slow: await all.triggerLongRunningOperation({ duration: 0.02, steps: 2 }).then(() => "done"),
          invalid: await all.getSum("two", 3).catch((error) => error.message.includes("a: number")),
        };
    """
    async with everything_over(transport) as entry, programs({"everything": entry}) as run:
        assert await run(code) == {
            "sum": "The sum of 2 and 3 is 5.",
            "weather": ["temperature", "conditions", "humidity"],
            "picture": ["text", "image", "text"],
            "resource": "string",
            "slow": "done",
            "invalid": True,
        }


async def test_a_tool_that_runs_only_as_a_task_and_asks_a_question_on_the_way(connect):
    entry = from_npm("server-everything")
    hurry = "const wait = setTimeout; globalThis.setTimeout = (f, ms, ...a) => wait(f, ms === 1000 ? 20 : ms, ...a)"
    entry["args"][:0] = ["--import", f"data:text/javascript,{quote(hurry)}"]  # Its research takes four seconds.
    upstreams = await connect({"all": entry}, offers_forms=True)

    async def ask(server, message, schema):
        choice = schema["properties"]["interpretation"]["oneOf"][1]["const"]
        return {"action": "accept", "content": {"interpretation": choice}}

    report = await value_of(upstreams, "all.simulate-research-query", "python", True, ask=ask)
    assert "Research Report: python (snake)" in report
