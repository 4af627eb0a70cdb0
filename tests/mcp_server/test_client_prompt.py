"""With policy.trustClientPrompt, a `resume` that the client confirmed is a yes."""

from mcp import Client

from dagfuse.mcp_server.server import create_server
from tests.support.gateway import Gateways


async def no_dashboard():
    return None


async def test_any_replica_approves_a_question_that_was_shown_and_no_other(home, database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGFUSE_DATABASE_URL", database_url)
    gateways = Gateways(tmp_path)
    fuse = await gateways.open(allow=[], policy={"trustClientPrompt": True})

    async def resume_on_a_new_server():
        async with Client(create_server(fuse, no_dashboard)) as client:
            return (await client.call_tool("resume", {"traceId": trace_id})).structured_content["status"]

    try:
        trace_id = (await fuse.execute('await mcp.mail.send("first@x")')).trace_id
        assert await resume_on_a_new_server() == "waiting"
        await fuse.resume(trace_id, 'await mcp.mail.send("second@x")')
        assert (await resume_on_a_new_server(), gateways.recipients()) == ("waiting", [])
        assert (await resume_on_a_new_server(), gateways.recipients()) == ("ok", ["second@x"])
    finally:
        await gateways.close()
