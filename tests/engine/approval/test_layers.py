"""Questions by layer, with `policy.rehearse: false` or `validateLayers`."""

import pytest

from dagfuse.errors import NotFoundError
from dagfuse.models.approval import Answer
from tests.support.gateway import Person, approve_and_resume, ok

BY_LAYER = {"rehearse": False}
TWO_SENDS = 'await mcp.mail.send("a@x"); await mcp.mail.send("b@x")'


async def test_a_grant_for_one_call_is_used_once(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=(), policy=BY_LAYER)
    reply = await fuse.execute('await mcp.mail.send("a@x"); try { await mcp.mail.send("a@x") } catch {} return 1')
    assert (reply.error.kind, len(person.questions), gateways.recipients()) == ("denied", 2, ["a@x"])
    assert [(one.approved, one.by) for one in (await fuse.trace(reply.trace_id)).approvals] == [
        (True, "callback"),
        (False, "callback"),
    ]


async def test_a_loop_asks_once_for_all_its_tools_with_caps(gateways):
    person = Person(True)
    fuse = await gateways.open(approve=person, allow=(), policy=BY_LAYER)
    await ok(fuse, 'for (const to of ["a@x", "b@x", "c@x"]) { await mcp.mail.send(to); await mcp.db.set(to, 1); }')
    (question,) = person.questions
    assert [(call.tool, call.args, call.cap) for call in question.calls] == [
        ("mail:send", {"to": "a@x"}, 3),
        ("db:set", None, 3),
    ]
    assert "up to 3 times" in question.message


async def test_a_loop_that_counts_through_an_array_is_capped_by_its_length(gateways):
    fuse = await gateways.open(allow=(), policy=BY_LAYER)
    code = 'const all = ["a@x", "b@x"]; for (let i = 0; i < all.length; STEP) await mcp.mail.send(all[i])'
    replies = [await fuse.execute(code.replace("STEP", step)) for step in ("i++", "i += 0.5")]
    assert [reply.approval.calls[0].cap for reply in replies] == [2, 100]


async def test_a_loop_that_outgrows_its_cap_asks_again(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=(), policy=BY_LAYER)
    await fuse.execute('const all = ["a@x", "b@x"]; for (const to of all) { await mcp.mail.send(to); all.push(to); }')
    assert (len(person.questions), len(gateways.recipients())) == (2, 2)


async def test_a_loops_grant_ends_with_the_loop(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=(), policy=BY_LAYER)
    await fuse.execute('let n = 0; while (n++ < 1) await mcp.mail.send("a@x"); await mcp.mail.send("b@x")')
    assert gateways.recipients() == ["a@x"]


async def test_validated_layers_show_what_comes_and_what_came(gateways):
    person = Person(True)
    fuse = await gateways.open(approve=person, allow=(), policy={"validateLayers": True})
    await ok(fuse, 'const r = await mcp.db.echo("a@x"); const to = r.value.toUpperCase(); await mcp.mail.send(to)')
    read, compute, write = (question.message for question in person.questions)
    assert 'db:echo with {"value": "a@x"}' in read
    assert "code:toUpperCase" in compute and 'gave: {"value": "a@x"}' in compute
    assert 'mail:send with {"to": "A@X"}' in write


async def test_validated_layers_can_be_approved_while_waiting(gateways):
    fuse = await gateways.open(policy={"validateLayers": True})
    reply, questions = await fuse.execute("const r = await mcp.db.echo(2); return r.value * 3"), 0
    while reply.status == "waiting":
        reply, questions = await approve_and_resume(fuse, reply), questions + 1
    assert (reply.result, questions, gateways.log.sent()) == (6, 2, ["db:echo"])


async def test_a_waiting_question_stays_the_same_and_takes_one_answer(gateways):
    fuse = await gateways.open(allow=(), policy=BY_LAYER)
    reply = await fuse.execute(TWO_SENDS)
    first = reply.approval.question_id
    assert (await fuse.resume(reply.trace_id)).approval.question_id == first

    second = await approve_and_resume(fuse, reply)
    assert second.approval.calls[0].args == {"to": "b@x"}
    with pytest.raises(NotFoundError):
        await fuse.answer(reply.trace_id, Answer(approve=True), first)
    assert (await fuse.resume(reply.trace_id)).status == "waiting"
    assert gateways.recipients() == ["a@x"]


async def test_a_cap_is_not_renewed_by_resuming(gateways):
    fuse = await gateways.open(allow=(), policy=BY_LAYER)
    code = 'const all = ["a@x", "bad@x"]; for (const to of all) await mcp.mail.send(to)'
    failed = await approve_and_resume(fuse, await fuse.execute(code))
    assert (failed.error.kind, (await fuse.resume(failed.trace_id)).status) == ("tool", "waiting")


async def test_a_loops_grant_does_not_cover_other_code_that_runs_meanwhile(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=(), policy=BY_LAYER)
    code = """const aside = async () => { await mcp.db.wait(1); await mcp.mail.send("other@x"); };
              aside();
              for (let i = 0; i < 2; i++) { await mcp.mail.send("a@x"); await mcp.db.wait(200); }"""
    assert ((await fuse.execute(code)).error.kind, gateways.recipients()) == ("denied", ["a@x"])


async def test_a_call_beside_a_long_loop_is_shown(gateways):
    fuse = await gateways.open(allow=(), policy=BY_LAYER)
    code = 'await Promise.all([...Array(25).fill("a@x").map((to) => mcp.mail.send(to)), mcp.mail.send("other@x")])'
    message = (await fuse.execute(code)).approval.message
    assert "other@x" in message and "5 more within those caps" in message
