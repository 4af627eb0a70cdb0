"""What a person is shown before they approve a routine."""

import json

import pytest

from dagfuse.errors import DagfuseError
from dagfuse.models.routine import Program
from dagfuse.routines.wording import allowance_text
from tests.routines.conftest import add, put, run


async def test_the_proposed_allowance_fits_tomorrows_data_but_not_a_stranger(gateways, tmp_path):
    fuse = await gateways.open(allow=["db:set"])
    code = """const { value: people } = await mcp.db.get("people");
      for (const to of people) await mcp.mail.send({ to, subject: `${people.length} of you` });
      await mcp.mail.set({ key: `${args.folder}/${args.dueAt}.md`, value: "done" });
      await mcp.db.set("seen", people.length);
      if (!people.length) await mcp.mail.increment("empty");"""
    await put(fuse, "people", [f"{name}@team" for name in "abcdef"])
    draft = await add(fuse, code, args={"folder": str(tmp_path)})
    folder, others = json.dumps(str(tmp_path)), "Any other argument may be anything."
    assert allowance_text(draft.allowance) == [
        f'call mail:send up to 12 times, if to matches "*@team". {others}',
        f'call mail:set once, if key is in the folder {folder} and value is "done". {others}',
    ]
    [warning] = draft.warnings
    assert "can also call mail:increment" in warning and gateways.recipients() == []

    await put(fuse, "people", ["new@team"])
    assert (await run(fuse)).status == "ok"
    await put(fuse, "people", ["new@team", "x@else"])
    assert ((await run(fuse)).status, gateways.recipients()) == ("waiting", ["new@team"])


async def test_a_secret_reaches_its_server_and_nothing_that_is_shown(fuse, gateways):
    secret = "correct-horse@battery.staple"
    code = 'await mcp.mail.send({ to: args.password, subject: "Hi" }); throw new Error(args.password)'
    draft = await add(fuse, code, args={"password": secret})
    reply = await run(fuse)
    routine = await fuse.routines.get("job")
    shown = [draft, routine, await fuse.routines.masked_program(routine), await fuse.trace(reply.trace_id)]
    shown += [await fuse.trace(trace.trace_id) for trace in await fuse.traces()]
    assert gateways.recipients() == [secret] and routine.trouble.kind == "failed"
    assert "battery" not in json.dumps([one.camel() for one in shown]) + repr(draft)


async def test_a_mistake_makes_no_routine(fuse):
    await add(fuse, "1")
    for name, code, args, allow, complaint in (
        ("job", "1", {}, None, "already"),
        ("a/b", "1", {}, None, "cannot be a routine's name"),
        ("x", "1;\nlet = = 2", {}, None, "fails at line 2"),
        ("x", "await mcp.mail.sned()", {}, None, "send"),
        ("x", "1", {"dueAt": 1}, None, "dueAt"),
        ("x", "1", {"n": float("nan")}, None, "must be JSON"),
        ("x", "1", {"token": "[REDACTED]"}, None, "the secret itself"),
        ("x", "1", {}, ["mail.send"], "mail:send"),
        ("x", "1", {}, [{"tool": "mail:send", "perRun": 0}], "whole number"),
        ("x", "1", {}, [{"tool": "mail:send", "per_run": 1}], "per_run"),
    ):
        with pytest.raises(DagfuseError, match=complaint):
            await fuse.routines.draft(name, Program(code=code, args=args), allow=allow)
    assert [routine.name for routine in await fuse.routines.list()] == ["job"]
