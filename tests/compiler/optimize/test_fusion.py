import pytest

from tests.compiler.support import plan_of, run_planned

FORK_JOIN = "const a = xs.filter(f); const sum = a.reduce(g); const n = a.length; Math.round(sum / n)"
CHAIN = "xs" + ".map(f)" * 8


@pytest.mark.parametrize(
    ("code", "options", "sizes", "reason"),
    [
        (FORK_JOIN, {}, [5], "fork-join"),
        (FORK_JOIN, {"strategy": "conservative"}, [1, 1, 1, 2], "feeds several"),
        (CHAIN, {}, [8], "straight chain"),
        (CHAIN, {"strategy": "conservative"}, [5, 3], "maxFusionSize (5)"),
        (CHAIN, {"max_fusion_size": 3}, [3, 3, 2], "maxFusionSize (3)"),
        (CHAIN, {"enabled": False}, [1] * 8, "turned off"),
        ("a + b + c; mcp.a.b(); a + b", {}, [2, 1, 1], "tool call task_n1"),
        ("a + b; for (;;) a + b; a + b", {}, [1, 1, 1], "loop task_l1"),
        ("a + b; await p; a + b", {}, [1, 1], "an await"),
        ("if (a > b) a - b; else b - a", {}, [3], "follow one another"),
    ],
)
def test_fusion(code, options, sizes, reason):
    plan = plan_of(code, **options)
    assert [len(task.nodes) for task in plan.physical.tasks] == sizes
    assert any(reason in decision.reason for decision in plan.decisions)


async def test_fusion_removes_gates(pool):
    code = "const xs = [1], f = (x) => x; " + CHAIN
    assert (await run_planned(pool, code)).gates == [0]
    assert (await run_planned(pool, code, strategy="none")).gates == list(range(8))
