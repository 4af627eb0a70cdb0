"""What the model is given of a question, and of a result's images."""

import json

import pytest
from mcp import Client
from mcp_types import Implementation

from dagfuse.mcp_server.server import create_server

CONFIGURED = "c0nf1gured-Zq7x"
STORED = {"password": 'st0red "Kw9" pass', "note": "ghp_" + "a1B2" * 9}
MARKS = ("Zq7x", "Kw9", "a1B2a1B2")
READ = 'const { password, note } = (await mcp.db.get("login")).value; const key = (await mcp.db.get("key")).value;'
JOBS = {
    "under its own name": 'await mcp.db.set("copy", { password, note, key })',
    "under another": 'await mcp.mail.send("a@x", `${password} ${note} ${key}`)',
    "in common and in a key": 'for (const to of ["a@x", "b@x"]) await mcp.db.set(to, { [key]: password })',
    "where a long text is cut": 'await mcp.mail.send("a@x", "x ".repeat(96) + password + " y".repeat(300) + key)',
    "in a failure": 'await mcp.mail.send("a@x"); throw new Error("x ".repeat(193) + password + key)',
    "in a warning": 'await mcp.mail.send("a@x", `${password} ${key} ${undefined}`)',
    "in the logs": 'console.log(password, key); await mcp.mail.send("a@x")',
}


async def test_a_question_gives_the_person_its_secrets_and_the_model_none(gateways):
    fuse = await gateways.open(allow=[], servers={"db": {"env": {"API_KEY": CONFIGURED}}})
    stored = {"login": STORED, "key": CONFIGURED}
    await fuse.execute("for (const k in args) await mcp.db.set(k, args[k])", args=stored, approve=_yes)
    leaks = {}
    async with Client(create_server(fuse, lambda: None)) as client:
        for name, job in JOBS.items():
            for status, more in [("waiting", {}), ("rehearsed", {"rehearse": True})][: 1 + (name == "under another")]:
                reply = (await client.call_tool("execute", {"code": READ + job, **more})).structured_content
                trace = (await client.call_tool("trace", {"traceId": reply["traceId"]})).structured_content
                assert reply["status"] == status
                for kind, text in (("reply", json.dumps(reply)), ("trace", json.dumps(trace))):
                    if found := [mark for mark in MARKS if mark in text]:
                        leaks[name, status, kind] = found
    assert not leaks, leaks
    *_, first = await fuse.waiting()
    assert all(mark in first.message for mark in MARKS)


async def _yes(_question):
    return True


async def test_its_copy_of_a_long_job_is_short(gateways):
    code = "for (let n = 0; n < 60; n++) await mcp.mail.send(`u${n}@x`, `${n} `.repeat(500))"
    async with Client(create_server(await gateways.open(allow=[]), lambda: None)) as client:
        result = await client.call_tool("execute", {"code": code})
    assert result.structured_content["approval"]["callCount"] == 60
    assert len(result.content[0].text) < 10_000


@pytest.mark.parametrize(("name", "is_structured"), [("claude-code", False), ("another", True)])
async def test_a_client_that_would_drop_an_image_beside_structured_content_gets_none(gateways, name, is_structured):
    server = create_server(await gateways.open(), lambda: None)
    async with Client(server, client_info=Implementation(name=name, version="1")) as client:
        result = await client.call_tool("execute", {"code": "return await mcp.db.image({})"})
    assert [block.type for block in result.content] == ["text", "image"]
    assert (json.loads(result.content[0].text)["status"], result.structured_content is not None) == (
        "ok",
        is_structured,
    )
