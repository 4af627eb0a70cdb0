import pytest

from dagfuse.errors import DagfuseError, NotFoundError
from dagfuse.models.capability import Parameter
from dagfuse.store import CapabilityUse, TraceFilter
from tests.store.samples import a_call, a_capability, a_trace, sql


async def test_it_is_saved_once_with_the_first_intent_given(store):
    stand_in = a_capability(intent="Execute loop: while(more)", intent_given=False)
    store.traces.record(a_trace(), capability=stand_in)
    assert await store.capabilities.get(stand_in.name) == stand_in
    for intent in ("first", "second"):
        store.traces.record(a_trace(), capability=a_capability(intent=intent, tool_schemas={"db:query": intent}))
    store.traces.record(a_trace(), capability=stand_in.model_copy(update={"tool_schemas": {"db:query": "last"}}))

    [saved] = await store.capabilities.list()
    assert (saved.intent, saved.tool_schemas) == ("first", {"db:query": "last"})
    row = await sql(store, "SELECT (org, project, workflow_pattern_id, created_by, tools_used) FROM capability_records")
    assert row == ("local", "default", saved.hash, "agent", ["db:query"])


async def test_uses_are_counted_once_and_leave_the_revision_alone(store):
    capability = a_capability()
    store.traces.record(a_trace(), capability=capability)
    revision = await store.capabilities.revision()
    for success, duration in ((True, 10), (True, 5000), (True, 12), (False, 1)):
        trace = a_trace()
        for _ in range(2):
            store.traces.record(trace, capability=capability, uses=[CapabilityUse(capability.hash, success, duration)])
    saved = await store.capabilities.get(capability.name)
    assert (saved.use_count, saved.success_rate, saved.typical_duration_ms) == (4, 0.75, 12)
    assert await store.capabilities.revision() == revision

    await store.capabilities.mark_stale(capability.hash, "db:query has gone")
    assert (await store.capabilities.get(capability.name)).stale == "db:query has gone"
    store.traces.record(a_trace(), capability=capability)
    assert (await store.capabilities.get(capability.name)).stale is None
    assert await store.capabilities.revision() == revision + 2


async def test_a_program_whose_name_is_taken_gets_a_longer_one(store):
    first, second = a_capability(), a_capability("a" * 8 + "b" * 56)
    for capability in (first, second, second):
        store.traces.record(a_trace(capability=capability.name), capability=capability)
    longer = "db:exec_aaaaaaaabbbbbbbb"
    assert [(await store.capabilities.get(name)).hash for name in (first.name, longer)] == [first.hash, second.hash]
    assert [trace.capability for trace in await store.traces.list()] == [longer, longer, first.name]


async def test_rename_import_and_delete(store):
    one, other = a_capability(), a_capability("b" * 64, namespace="my server.v2")
    store.traces.record(a_trace(capability=one.name), capability=one, uses=[CapabilityUse(one.hash, True, 3)])
    assert await store.capabilities.put(other)
    assert not await store.capabilities.put(other)

    await store.capabilities.rename(one.name, "count_users")
    renamed = await store.capabilities.rename(one.name, "team:headcount")
    assert (renamed.name, renamed.aliases) == ("team:headcount", ["db:count_users", one.name])
    assert await store.capabilities.get("db:count_users") == renamed
    assert await store.capabilities.get("db:countUsers") == renamed
    assert await store.capabilities.get("my_server_v2:exec_bbbbbbbb") == other
    assert len(await store.traces.list(TraceFilter(capability="team:headcount"))) == 1
    assert await store.capabilities.list(search="HEADCOUNT") == [renamed]
    for taken in ("team:headcount", "db:count_users", "db:countUsers"):
        with pytest.raises(DagfuseError, match="is taken"):
            await store.capabilities.rename(other.name, taken)
    for bad in ("", "a:b:c", "a b", ":x", "1st", "x\0", "x\n", "x" * 65, "db:then"):
        with pytest.raises(DagfuseError, match="cannot"):
            await store.capabilities.rename(other.name, bad)

    await store.capabilities.delete(one.name)
    assert await store.capabilities.get("team:headcount") is None
    with pytest.raises(NotFoundError):
        await store.capabilities.delete(one.name)
    assert await store.capabilities.put(renamed)
    assert await store.capabilities.get(one.name) == renamed


async def test_no_secret_is_saved(store):
    revealing = [a_call(args={"password": "open sesame"})]
    in_code = a_capability(code='const p = "open sesame"; await mcp.db.login({ password: p })')
    assert not store.traces.record(a_trace(calls=revealing, capability=in_code.name), capability=in_code)
    assert await store.capabilities.list() == []
    assert (await store.traces.list())[0].capability is None

    parameters = [Parameter(name="p", type="string", default="open sesame"), Parameter(name="n", type="", default=1)]
    in_default = a_capability(intent="log in with open sesame", parameters=parameters)
    assert store.traces.record(a_trace(calls=revealing), capability=in_default)
    [saved] = await store.capabilities.list()
    assert saved.intent == "log in with [REDACTED]"
    assert [(each.default, each.required) for each in saved.parameters] == [(None, True), (1, False)]

    with pytest.raises(DagfuseError, match="has a secret"):
        await store.capabilities.put(a_capability("c" * 64, code='const apiKey = "abc"'))
