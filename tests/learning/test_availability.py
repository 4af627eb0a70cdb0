from datetime import UTC, datetime

import pytest

from dagfuse.learning.availability import AvailableCapabilities, KnownTools
from dagfuse.learning.presentation import found_capability
from dagfuse.models.capability import Capability, Parameter
from dagfuse.upstream import Tool

QUERY = Tool("db", "query", "", {"type": "object"})
ALTERED = Tool("db", "query", "", {"type": "object", "required": ["sql"]})


def saved(action, *path, **fields):
    own = {"tools_used": ["db:query"], "tool_schemas": {"db:query": QUERY.fingerprint}} | fields
    created = datetime.now(UTC)
    return Capability(
        namespace="db", action=action, hash=action, intent="", code="", executed_path=path, created_at=created, **own
    )


def sorted_out(capabilities, tools=(QUERY,), state="connected", denied=()):
    known = KnownTools(
        {tool.id: tool for tool in tools}, {"db": state} if state else {}, lambda tool: tool.id not in denied
    )
    available = AvailableCapabilities(capabilities, known)
    return [one.action for one in available.offered], available.marks


@pytest.mark.parametrize(
    ("world", "offered", "marks"),
    [
        ({}, ["a"], {}),
        ({"tools": []}, [], {"a": "db:query has gone"}),
        ({"tools": [ALTERED]}, [], {"a": "the input schema of db:query has changed"}),
        ({"denied": ["db:query"]}, [], {}),
        ({"tools": [], "state": "failed"}, ["a"], {}),
        ({"tools": [], "state": "connecting"}, ["a"], {}),
        ({"tools": [], "state": "failed", "denied": ["db:query"]}, [], {}),
        ({"tools": [], "state": "disabled"}, [], {}),
        ({"tools": [], "state": None}, [], {}),
    ],
)
def test_only_a_connected_server_makes_a_capability_stale(world, offered, marks):
    assert sorted_out([saved("a", "db:query", "code:map")], **world) == (offered, marks)


def test_a_mark_is_cleared_by_the_tools_return_and_not_by_an_outage():
    stale = [saved("a", "db:query", stale="db:query has gone")]
    assert sorted_out(stale) == (["a"], {"a": None})
    assert sorted_out(stale, tools=[], state="failed") == ([], {})


def test_a_caller_shares_the_fate_of_what_it_calls():
    inner = saved("new", "db:query", aliases=["db:old"])
    outer = saved("outer", "db:old", tools_used=[], tool_schemas={})
    assert sorted_out([inner, outer]) == (["new", "outer"], {})
    assert sorted_out([inner, outer], denied=["db:query"]) == ([], {})
    assert sorted_out([inner, outer], tools=[ALTERED])[1].keys() == {"new", "outer"}
    assert sorted_out([outer]) == ([], {"outer": "db:old has gone"})


def test_the_offer_grows_only_by_what_leaves_the_rest_as_it_is():
    def grows(first, then):
        return AvailableCapabilities(
            [first], KnownTools({QUERY.id: QUERY}, {"db": "connected"}, lambda _: True)
        ).extend([then])

    inner, outer = saved("inner", "db:query"), saved("outer", "db:inner")
    outdated = saved("outdated", "db:query", tool_schemas={"db:query": ALTERED.fingerprint})
    assert grows(inner, outer)
    assert not grows(outer, inner), "the caller comes back on offer"
    assert not grows(outdated, inner), "the path is no longer withdrawn"
    assert not grows(inner, outdated), "it has to be marked"


def test_reading_a_resource_is_not_a_tool_that_has_gone():
    reader = [saved("a", "db:readResource", tools_used=["db:readResource"])]
    assert sorted_out(reader) == (["a"], {})
    assert sorted_out(reader, denied=["db:readResource"]) == ([], {})


def test_a_signature_shows_what_a_missing_parameter_would_be():
    parameters = [
        Parameter(name="a-glob", type="string", default="**/x", constant=True),
        Parameter(name="page", type="number"),
        Parameter(name="key", type="string", required=True),
    ]
    wanted = '(args: { "a-glob"?: string /* = "**\\/x" */; page?: number; key: string }) => Promise<unknown>'
    assert found_capability(saved("a", parameters=parameters)).signature == wanted
    assert found_capability(saved("a")).signature == "() => Promise<unknown>"
