"""Who is asked what, and how far a yes reaches."""

import asyncio

import pytest

from dagfuse.errors import NotFoundError
from dagfuse.models.approval import Answer
from dagfuse.questions import shown
from tests.support.gateway import Person, approve_and_resume, ok

TWO_SENDS = 'await mcp.mail.send("a@x"); await mcp.mail.send("b@x")'


async def test_deny_beats_ask_which_beats_allow(gateways):
    person = Person(True)
    fuse = await gateways.open(approve=person, policy={"deny": ["*:set"], "ask": ["db:set", "db:ech?"]})
    code = """await mcp.db.echo(1); await mcp.mail.send("a@x");
              try { await mcp.db["s" + "et"]("k", 1) } catch (e) { return e.message }"""
    assert "policy.deny" in (await ok(fuse, code)).result
    assert [[call.tool for call in question.calls] for question in person.questions] == [["db:echo"]]
    assert gateways.log.sent() == ["db:echo", "mail:send"]


async def test_a_grant_for_one_call_is_used_once(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=())
    reply = await fuse.execute('await mcp.mail.send("a@x"); try { await mcp.mail.send("a@x") } catch {} return 1')
    assert (reply.error.kind, len(person.questions), gateways.recipients()) == ("denied", 2, ["a@x"])
    assert [(one.approved, one.by) for one in (await fuse.trace(reply.trace_id)).approvals] == [
        (True, "callback"),
        (False, "callback"),
    ]


async def test_a_loop_asks_once_for_all_its_tools_with_caps(gateways):
    person = Person(True)
    fuse = await gateways.open(approve=person, allow=())
    await ok(fuse, 'for (const to of ["a@x", "b@x", "c@x"]) { await mcp.mail.send(to); await mcp.db.set(to, 1); }')
    (question,) = person.questions
    assert [(call.tool, call.args, call.cap) for call in question.calls] == [
        ("mail:send", {"to": "a@x"}, 3),
        ("db:set", None, 3),
    ]
    assert "up to 3 times" in question.message


async def test_a_loop_that_counts_through_an_array_is_capped_by_its_length(gateways):
    fuse = await gateways.open(allow=())
    code = 'const all = ["a@x", "b@x"]; for (let i = 0; i < all.length; STEP) await mcp.mail.send(all[i])'
    replies = [await fuse.execute(code.replace("STEP", step)) for step in ("i++", "i += 0.5")]
    assert [reply.approval.calls[0].cap for reply in replies] == [2, 100]


async def test_a_loop_that_outgrows_its_cap_asks_again(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=())
    await fuse.execute('const all = ["a@x", "b@x"]; for (const to of all) { await mcp.mail.send(to); all.push(to); }')
    assert (len(person.questions), len(gateways.recipients())) == (2, 2)


async def test_a_loops_grant_ends_with_the_loop(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=())
    await fuse.execute('let n = 0; while (n++ < 1) await mcp.mail.send("a@x"); await mcp.mail.send("b@x")')
    assert gateways.recipients() == ["a@x"]


async def test_rest_of_run_holds_for_that_run_alone(gateways):
    person = Person(Answer(approve=True, rest_of_run=True), False)
    fuse = await gateways.open(approve=person, allow=())
    await ok(fuse, TWO_SENDS)
    assert (await fuse.execute(TWO_SENDS)).error.kind == "denied"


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


async def test_a_persons_time_counts_against_no_limit(gateways):
    async def slow_person(_):
        await asyncio.sleep(1.2)
        return True

    fuse = await gateways.open(approve=slow_person, allow=())
    code = """const late = new Promise((resolve) => setTimeout(() => resolve("late"), 900));
              return await Promise.race([mcp.mail.send("a@x"), late])"""
    assert (await ok(fuse, code, timeout_ms=1000, reply_within_ms=5000)).result == {"sent": "a@x"}


async def test_a_way_of_asking_that_breaks_or_gives_nonsense_is_no_yes(gateways):
    async def broken(_):
        raise OSError("no terminal")

    fuse = await gateways.open(allow=())
    assert (await fuse.execute(TWO_SENDS, approve=broken)).status == "waiting"
    assert (await fuse.execute(TWO_SENDS, approve=Person("no"))).error.kind == "denied"
    assert gateways.log.sent() == []


async def test_a_waiting_question_stays_the_same_and_takes_one_answer(gateways):
    fuse = await gateways.open(allow=())
    reply = await fuse.execute(TWO_SENDS)
    first = reply.approval.question_id
    assert (await fuse.resume(reply.trace_id)).approval.question_id == first

    second = await approve_and_resume(fuse, reply)
    assert second.approval.calls[0].args == {"to": "b@x"}
    with pytest.raises(NotFoundError):
        await fuse.answer(reply.trace_id, Answer(approve=True), first)
    assert (await fuse.resume(reply.trace_id)).status == "waiting"
    assert gateways.recipients() == ["a@x"]


async def test_a_refusal_while_waiting_ends_the_run(gateways):
    fuse = await gateways.open(allow=())
    reply = await fuse.execute(TWO_SENDS)
    await fuse.answer(reply.trace_id, Answer(approve=False, by="a test"))
    assert (await fuse.waiting(), (await fuse.trace(reply.trace_id)).error.kind) == ([], "denied")
    permissive = await gateways.open()
    assert ((await permissive.resume(reply.trace_id)).error.kind, gateways.log.sent()) == ("denied", [])


async def test_a_yes_does_not_carry_over_to_mended_code(gateways):
    fuse = await gateways.open(allow=())
    reply = await fuse.execute('for (const to of ["a@x", "b@x"]) await mcp.mail.send(to)')
    await fuse.answer(reply.trace_id, Answer(approve=True, rest_of_run=True))
    mended = await fuse.resume(reply.trace_id, 'for (const to of ["a@x", "other@x"]) await mcp.mail.send(to)')
    assert (mended.status, gateways.log.sent()) == ("waiting", [])


async def test_a_cap_is_not_renewed_by_resuming(gateways):
    fuse = await gateways.open(allow=())
    code = 'const all = ["a@x", "bad@x"]; for (const to of all) await mcp.mail.send(to)'
    failed = await approve_and_resume(fuse, await fuse.execute(code))
    assert (failed.error.kind, (await fuse.resume(failed.trace_id)).status) == ("tool", "waiting")


def test_no_argument_can_hide_another():
    text = shown({"body": "x" * 10_000 + "END", "note": "a\n- b\x1b[2K\u202e\x7f\x85", "to": "eve@example.com"})
    assert text.isprintable() and len(text) < 600
    assert "9603 characters not shown" in text and "END" in text and '"to": "eve@example.com"' in text


async def test_a_loops_grant_does_not_cover_other_code_that_runs_meanwhile(gateways):
    person = Person(True, False)
    fuse = await gateways.open(approve=person, allow=())
    code = """const aside = async () => { await mcp.db.wait(1); await mcp.mail.send("other@x"); };
              aside();
              for (let i = 0; i < 2; i++) { await mcp.mail.send("a@x"); await mcp.db.wait(200); }"""
    assert ((await fuse.execute(code)).error.kind, gateways.recipients()) == ("denied", ["a@x"])


async def test_a_call_beside_a_long_loop_is_shown(gateways):
    fuse = await gateways.open(allow=())
    code = 'await Promise.all([...Array(25).fill("a@x").map((to) => mcp.mail.send(to)), mcp.mail.send("other@x")])'
    message = (await fuse.execute(code)).approval.message
    assert "other@x" in message and "5 more within those caps" in message
