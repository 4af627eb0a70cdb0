"""The rules and the reads that dagfuse proposes to a person."""

import pytest

from dagfuse.config import ServerConfig
from dagfuse.models.approval import AskedCall
from dagfuse.policy import likely_reads, narrowest_rules
from dagfuse.upstream import Tool
from tests.policy.support import WRITE, policy


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        (["a@x", "a@x"], "a@x"),
        ([["a", "b"], ["c"]], ["a", "b", "c"]),
        (["SELECT *"], {"equals": "SELECT *"}),
        ([f"{n}@x.org" for n in range(9)], "*@x.org"),
        (list(range(3, 12)), {"min": 3, "max": 11}),
        ([f"/notes/2026/{n}/a.md" for n in range(9)], {"under": "/notes/2026"}),
        ([f"/{n}/a.md" for n in range(9)], None),
        (["long " * 100], None),
    ],
)
def test_the_narrowest_pattern(values, pattern):
    calls = [AskedCall(tool=WRITE.id, args={"a": value, "b": 1}) for value in values]
    [rule] = narrowest_rules(calls, {WRITE.id: WRITE})
    assert (rule.tool, rule.args.get("a"), rule.args["b"]) == ("db:drop", pattern, 1)


def test_a_cap_needs_the_whole_tool_and_a_name_with_a_star_gets_no_rule():
    odd = Tool("db", "*", "", {})
    calls = [AskedCall(tool=WRITE.id, args={"a": 1}, cap=cap) for cap in (5, None)] + [AskedCall(tool=odd.id, args={})]
    assert [dict(rule) for rule in narrowest_rules(calls, {WRITE.id: WRITE, odd.id: odd})] == [
        {"tool": "db:drop", "args": {}}
    ]


def tool(name, description="", *arguments, **more):
    return Tool("db", name, description, {"properties": {key: {} for key in arguments}}, **more)


def test_reads_are_suggested_unless_anything_speaks_against_it():
    reads = [tool("read_query", "Execute a SELECT query", "query"), tool("listTables"), tool("status", "Shows it.")]
    others = [
        tool("write_query", "Execute an INSERT query"),
        tool("query", "Returns the rows of a statement", "sql"),
        tool("get_or_create_user"),
        tool("get_next", "Returns the next job and removes it from the queue."),
        tool("get_report", "", "outputPath"),
        tool("get_token", says_it_writes=True),
        tool("get_user", read_only_hint=True),
        tool("get_*"),
        tool("get_asked"),
        tool("get_denied"),
    ]
    rules = policy(ask=["db:get_asked"], deny=["db:get_denied"])
    found = likely_reads(reads + others, rules, {"db": ServerConfig()})
    assert [read.tool for read in found] == [read.id for read in reads]
    assert likely_reads(reads, rules, {"db": ServerConfig(trust_hints=False)}) == []
