"""With policy.trustClientPrompt, a `resume` that the client confirmed is a yes."""

from mcp import Client

from dagfuse.mcp_server.server import create_server


async def test_any_replica_approves_a_question_that_was_shown_and_no_other(gateways):
    fuse = await gateways.open(allow=[], policy={"trustClientPrompt": True})

    async def resume_on_a_new_server():
        async with Client(create_server(fuse, lambda: None)) as client:
            return (await client.call_tool("resume", {"traceId": trace_id, "wait": True})).structured_content["status"]

    trace_id = (await fuse.execute('await mcp.mail.send("first@x")')).trace_id
    assert await resume_on_a_new_server() == "waiting"
    await fuse.resume(trace_id, 'await mcp.mail.send("second@x")')
    assert (await resume_on_a_new_server(), gateways.recipients()) == ("waiting", [])
    assert (await resume_on_a_new_server(), gateways.recipients()) == ("ok", ["second@x"])
