"""Names that are chosen, with `saveAs` or by renaming."""

import asyncio
import itertools

from dagfuse import DagfuseError
from dagfuse.upstream import call_text
from tests.support.gateway import approve_and_resume, ok

SEND = 'await mcp.mail.send({ to: args.to ?? "a@x" }); return "sent"'


async def test_save_as_outlasts_a_wait_and_needs_no_intent(fuse, gateways):
    careful = await gateways.open(allow=())
    waiting = await careful.execute(SEND, save_as="greet")
    assert await fuse.capabilities.list() == []
    assert (await approve_and_resume(fuse, waiting)).capability == "mail:greet"
    assert (await careful.resume(waiting.trace_id)).capability == "mail:greet"
    again = await ok(fuse, SEND, save_as="mail:greet")
    assert (again.capability, again.warnings) == ("mail:greet", None)
    assert (await ok(fuse, 'mcp.mail.greet({ to: "b@x" })')).result == "sent"


async def test_of_two_programs_that_want_one_name_each_is_told_its_own(fuse):
    programs = [f"await mcp.db.echo(1); return {n}" for n in range(3)]
    replies = await asyncio.gather(*(ok(fuse, code, save_as="team:job") for code in programs))
    assert sorted("is taken" in "".join(reply.warnings or ()) for reply in replies) == [False, True, True]
    for reply in replies:
        assert (await ok(fuse, call_text(*reply.capability.split(":")) + "()")).result == reply.result


async def test_a_run_says_why_it_has_not_got_its_name(fuse, gateways):
    malformed = await fuse.execute(SEND, save_as="greet people")
    assert "cannot name a capability" in malformed.error.message and gateways.log.sent() == []
    of_a_tool = await ok(fuse, SEND, save_as="mail:send")
    assert of_a_tool.capability.startswith("mail:exec_") and "calls the tool mail:send" in of_a_tool.warnings[0]
    assert "calls a tool" in (await ok(fuse, "1", save_as="team:one")).warnings[0]


async def test_every_name_that_is_accepted_calls_the_capability(gateways):
    fuse = await gateways.open(servers={"mail": {"command": "/nowhere"}})
    name = (await ok(fuse, "await mcp.db.echo(1); return 'me'", intent="a job")).capability
    namespaces = ("db", "mail", "team-1", "echo", "loop", "code", "state", "result", "dagfuse", "then")
    actions = ("job", "get", "echo", "readResource", "raw", "json", "call", "toString", "for_of", "exec_12345678")
    accepted = []
    for namespace, action in itertools.product(namespaces, actions):
        try:
            await fuse.capabilities.rename(name, f"{namespace}:{action}")
        except DagfuseError:
            continue
        accepted.append(call_text(namespace, action))
    reply = await ok(fuse, f"return {{ {', '.join(f'{one!r}: await {one}()' for one in accepted)} }}")
    assert reply.result == dict.fromkeys(accepted, "me")
    assert {"mcp.db.job", 'mcp["team-1"].call', "mcp.loop.get"} <= set(accepted)
    assert not {"mcp.loop.for_of", "mcp.code.job", "mcp.db.exec_12345678"} & set(accepted)
