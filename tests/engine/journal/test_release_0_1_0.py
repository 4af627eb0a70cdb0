"""Runs that release 0.1.0 stored go on. The fixture is a dump of a database that it wrote."""

import uuid
from pathlib import Path

import pytest

from tests.conftest import administer, url_of
from tests.support.gateway import approve_and_resume

DUMP = Path(__file__).with_name("fixtures") / "0.1.0.sql"


@pytest.fixture
async def database_url(postgres_url):
    name = f"test_{uuid.uuid4().hex}"
    await administer(postgres_url, f"CREATE DATABASE {name}")
    url = url_of(postgres_url, name)
    await administer(url, DUMP.read_text(), "UPDATE public.run_journal SET claimed_at = now()")
    yield url
    await administer(postgres_url, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
async def fuse(gateways):
    return await gateways.open(allow=["db:*"])


@pytest.fixture
async def runs(fuse):
    return {run.intent: run.trace_id for run in await fuse.traces()}


async def test_a_question_stays_the_same_and_a_yes_sends_what_it_showed(fuse, runs, gateways):
    (question,) = await fuse.waiting()
    waiting = await fuse.resume(runs["waiting"])
    assert waiting.question.question_id == question.question_id
    assert (await approve_and_resume(fuse, waiting)).status == "ok"
    assert gateways.log.calls() == [("mail:send", question.calls[0].args)]


async def test_a_yes_to_a_loop_still_counts_also_half_way_through(fuse, runs, gateways):
    assert [(await fuse.resume(runs[intent])).result for intent in ("approved", "half-way")] == ["all", "all"]
    assert gateways.recipients() == [*(f"{name}@example.com" for name in ("ada", "bo", "cy", "di")), "c@x", "d@x"]
    assert "db:set" not in gateways.log.sent()


async def test_a_failed_run_tries_its_failure_again_and_can_be_mended(fuse, runs, gateways):
    assert (await fuse.resume(runs["failed"])).error.kind == "tool"
    code = (await fuse.trace(runs["failed"])).code.replace("bad@", "good@").replace("increment(", "increment.raw(")
    assert (await fuse.resume(runs["failed"], code)).result == "all"
    assert gateways.log.calls() == [("db:send", {"to": "bad@x"}), ("db:send", {"to": "good@x"})]


async def test_a_write_in_doubt_asks(fuse, runs, gateways):
    (call,) = (await fuse.resume(runs["in doubt"])).question.calls
    assert (call.tool, call.in_doubt, gateways.log.sent()) == ("db:crash", True, [])


async def test_a_failure_in_a_capability_is_mended_without_its_earlier_write(fuse, runs, gateways):
    reply = await fuse.resume(runs["failed in a capability"], 'await mcp.db.exec_c165dc08({ to: "good@x" })')
    assert (reply.status, gateways.log.calls()) == ("ok", [("db:send", {"to": "good@x"})])
