"""Kills two replicas at random moments while they run routines, and then accounts for every due time.

For many runs: uv run python -m tests.faults.due_times 310
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

from dagfuse.models.approval import Answer
from dagfuse.models.routine import Program
from dagfuse.routines.standing import stage_of, unfinished_run
from tests.faults.deployment import Deployment, wait_until

# The second of a run's due time decides whether it goes beyond its allowance: by a count, or by an argument.
PROGRAM = """
const second = new Date(args.dueAt).getUTCSeconds();
for (const to of ["a@team", second % 13 ? "b@team" : "x@else", ...(second % 11 ? [] : ["c@team"])]) {
  await mcp.mail.send({ to, subject: `${args.name} ${args.dueAt}` });
  await mcp.db.wait({ ms: 30, tag: to });
}"""
ALLOWANCE = [{"tool": "mail:send", "args": {"to": "*@team"}, "perRun": 2}]
ALL_RUNS = 10**6


def goes_beyond(due_at):
    return due_at.second % 11 == 0 or due_at.second % 13 == 0


def mail_of(args):
    name, due_at = args["subject"].split()
    return name, datetime.fromisoformat(due_at), args["to"]


async def keep_answering(fuse, in_doubt):
    """As a person who lets a run go on without a write that is in doubt, and refuses whatever else is asked."""
    while True:
        for question in await fuse.waiting():
            doubted = [call for call in question.calls if call.in_doubt]
            in_doubt.update(mail_of(call.args) for call in doubted)
            skip = ", ".join(str(call.row) for call in doubted) or None
            await fuse.answer(question.trace_id, Answer(approve=bool(doubted), skip=skip), question.question_id)
        await asyncio.sleep(0.1)


def kill_one(deployment, dice, aim):
    """Returns when that replica serves again."""
    index = dice.randrange(2)
    if aim == "write":
        size = deployment.log.path.stat().st_size
        wait_until(lambda: deployment.log.path.stat().st_size > size)
        index = deployment.last_caller()
        time.sleep(dice.random() * 0.05)
    elif aim == "claim":  # due times are whole seconds
        time.sleep(1 - time.time() % 1 + dice.random() * 0.08)
    else:
        time.sleep(dice.random() * 2)
    deployment.kill_server(index)
    deployment.restart_server(index)
    deployment.replicas[index].reply("execute", code="await mcp.db.echo(0); await mcp.mail.echo(0)")


async def play(deployment, runs, routines, every_s):
    """Goes on until there have been that many `runs`, and gives what happened, counted."""
    dice, in_doubt, first_due, kills = random.Random(runs), set(), {}, 0
    deployment.log.clear()
    async with deployment.opened() as fuse, asyncio.TaskGroup() as tasks:

        async def read():
            return [await fuse.routines.get(name, ALL_RUNS) for name in first_due]

        answering = tasks.create_task(keep_answering(fuse, in_doubt))
        for name in (f"r{number}" for number in range(routines)):
            program = Program(code=PROGRAM, args={"name": name})
            draft = await fuse.routines.draft(name, program, every=f"{every_s}s", allow=ALLOWANCE)
            first_due[name] = (await fuse.routines.add(draft, "a test")).next_due_at
            await asyncio.sleep(every_s / routines)
        while sum(len(routine.runs) for routine in await read()) < runs:
            await asyncio.to_thread(kill_one, deployment, dice, ("write", "claim", "anywhere")[kills % 3])
            kills += 1
        async with fuse.store.database.connection() as conn:
            await conn.execute("UPDATE routine SET next_due_at = NULL, revision = revision + 1")
        async with asyncio.timeout(60):
            while any(map(unfinished_run, ended := await read())):
                await asyncio.sleep(0.1)
        answering.cancel()

    sent = Counter(mail_of(args) for tool, args in deployment.log.calls() if tool == "mail:send")
    happened = Counter({"kills": kills, "writes": sent.total(), "writes in doubt": len(in_doubt)})
    for routine in ended:
        happened += account_for(routine, first_due[routine.name], sent, in_doubt)
    assert not sent, f"sent by no run, or beyond the allowance: {sent}"
    return happened


def account_for(routine, due_at, sent, in_doubt):
    """Its runs must stand for each due time once. Takes the writes that they should have made out of `sent`."""
    every, happened = timedelta(seconds=routine.schedule.every_s), Counter()
    for run in reversed(routine.runs):
        assert (run.missed_since or run.due_at) == due_at <= run.due_at, f"{routine.name}: {due_at} was due, not {run}"
        assert stage_of(run) == ("refused" if goes_beyond(run.due_at) else "ok"), run
        for to in () if goes_beyond(run.due_at) else ("a@team", "b@team"):
            count = sent.pop(mail := (routine.name, run.due_at, to), 0)
            assert count == 1 or (count == 0 and mail in in_doubt), f"{mail} arrived {count} times"
        happened["due times"] += (run.due_at - due_at) // every + 1
        happened.update({"runs": 1, "resumed": run.resumes > 0, "beyond the allowance": goes_beyond(run.due_at)})
        due_at = run.due_at + every
    return happened


def main(runs):
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(Path(folder))
        try:
            print(json.dumps(asyncio.run(play(deployment, runs, routines=3, every_s=8))))
        finally:
            deployment.close()


if __name__ == "__main__":
    main(int(sys.argv[1]))
