import asyncio

import pytest

from tests.support.servers import until
from tests.upstream.calling import call, value_of
from tests.upstream.remote import only_stateless

YES = {"action": "accept", "content": {"sure": True}}


@pytest.mark.parametrize("intercept", [None, only_stateless])
async def test_a_servers_form_reaches_the_person_whose_time_does_not_count(serve, connect, intercept):
    remote = await serve(intercept=intercept)
    upstreams = await connect({"far": {"url": remote.url, "callTimeoutMs": 700}}, offers_forms=True)
    asked = []

    async def ask(*question):
        asked.append(question)
        await asyncio.sleep(0.75)
        return YES

    assert await value_of(upstreams, "far.confirm", ask=ask) == "accept {'sure': True}"
    assert asked == [("far", "Delete it?", {"type": "object", "properties": {"sure": {"type": "boolean"}}})]
    assert await value_of(upstreams, "far.confirm") == "decline None"


async def test_a_form_that_may_be_another_callers_or_is_a_url_is_declined(connect, log):
    upstreams = await connect({"db": log.server("db")}, offers_forms=True)

    async def ask(*_):
        return YES

    async def action(params):
        return (await value_of(upstreams, "db.ask_client", "elicitation/create", params, ask=ask))["result"]["action"]

    own = asyncio.create_task(call(upstreams, "db.wait", 60_000, ask=ask))
    assert await action({"message": "Sure?"}) == "accept"
    assert await action({"mode": "url"}) == "decline"
    other = asyncio.create_task(call(upstreams, "db.wait", 60_000))
    assert await action({"message": "Sure?"}) == "decline"
    own.cancel()
    other.cancel()


async def test_a_form_is_withdrawn_with_its_call(connect, log):
    upstreams = await connect({"db": log.server("db")}, offers_forms=True)
    events = []

    async def ask(*_):
        events.append("asked")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("withdrawn")

    asking = asyncio.create_task(call(upstreams, "db.ask_client", "elicitation/create", ask=ask))
    await until(lambda: events)
    asking.cancel()
    await until(lambda: log.events("end"))
    assert events == ["asked", "withdrawn"]
