"""The geometry of a run's page: the time axis, the DAGs and the code."""

import html
import itertools
import random
import re
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from dagfuse.models.plan import PlanView
from dagfuse.models.trace import CallRecord, Trace
from dagfuse.web.views.graph import MAX_NODES, logical_drawing, physical_drawing
from dagfuse.web.views.scale import Bar, TimeScale
from dagfuse.web.views.source import listing
from dagfuse.web.views.timeline import scale_of
from dagfuse.web.views.waterfall import overview, waterfall


def test_time_is_linear_and_a_short_task_still_shows():
    scale = TimeScale.fit(200)
    assert scale.bar(50, 100) == Bar(25, 50)
    assert scale.bar(200, 0) == Bar(99.6, 0.4)
    assert scale.ticks == [0, 50, 100, 150, 200]


def test_a_zoomed_scale_fills_the_axis_with_its_part():
    scale = TimeScale.fit(1000, waits=[(0, 100)]).zoomed(500, 600)
    assert (scale.bar(550, 500), scale.ticks[0], scale.waits) == (Bar(50, 50), 500, [])


def test_a_long_wait_does_not_flatten_the_work_around_it():
    scale = TimeScale.fit(600_200, waits=[(100, 600_100)])
    assert scale.squeezed
    assert [scale.bar(0, 100), scale.bar(100, 600_000), scale.bar(600_100, 100)] == [
        Bar(0, 40),
        Bar(40, 20),
        Bar(60, 40),
    ]


def test_what_an_earlier_attempt_did_comes_before_the_resumed_one():
    began, minute = datetime.now(UTC), timedelta(minutes=1)
    moments = {"asked_at": began, "answered_at": began + minute, "start_ms": 40, "duration_ms": 60_000}
    call = {"tool": "db:set", "outcome": "done", "start_ms": 0, "duration_ms": 80}
    trace = Trace(
        trace_id="t",
        status="ok",
        success=True,
        code="",
        started_at=began,
        resumed_at=began + 2 * minute,
        approvals=[{"calls": [], "approved": True, "by": "Ada", **moments}],
        calls=[call, call | {"earlier": True, "duration_ms": 999}],
    )
    earlier, wait, resumed = waterfall(trace, scale_of(trace)).page.entries
    bars = [scale_of(trace).bar(event.start_ms, event.duration_ms) for event in (wait, resumed)]
    assert earlier.earlier and bars == [Bar(0, 10), Bar(20, 80)]


def test_calls_that_overlap_take_separate_lanes():
    def lanes(*starts):
        calls = [CallRecord(tool="db:get", outcome="done", start_ms=start, duration_ms=10) for start in starts]
        return overview(calls, TimeScale.fit(100), 0, 100).lanes

    assert (lanes(0, 10, 20), lanes(0, 1, 2, 50), lanes(*[0] * 500)) == (1, 3, 12)


def plan_of(layers, seed):
    """`layers` lists, for each physical task, how many logical tasks it is made of."""
    logical, physical, mapping, physical_layers = [], [], {}, []
    for sizes in layers:
        earlier = [task["id"] for task in logical]
        physical_layers.append([])
        for size in sizes:
            whole, own = f"task_p{len(physical)}", []
            for _ in range(size):
                choices = earlier + own
                needs = seed.sample(choices, min(len(choices), 2))
                own.append(f"task_c{len(logical)}")
                logical.append(
                    {"id": own[-1], "type": "mcp_tool", "tool": "x" * seed.randint(1, 40), "dependsOn": needs}
                )
                mapping[own[-1]] = whole
            physical.append({"id": whole, "type": "mcp_tool", "tool": "t", "dependsOn": [], "fusedFrom": own})
            physical_layers[-1].append(whole)
    return PlanView(
        strategy="aggressive",
        structure={"nodes": [], "edges": []},
        logical={"tasks": logical, "layers": [[task["id"]] for task in logical]},
        physical={"tasks": physical, "layers": physical_layers},
        mapping=mapping,
    )


def touch(a, b):
    return a.x < b.x + b.width and b.x < a.x + a.width and a.y < b.y + b.height and b.y < a.y + a.height


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=9), min_size=1, max_size=4), st.randoms())
def test_nodes_never_overlap_and_an_outline_holds_just_its_group(layers, seed):
    plan = plan_of(layers, seed)
    drawing = logical_drawing(plan)
    assert len(drawing.nodes) == len(plan.logical.tasks)
    assert len(drawing.edges) == sum(len(task.depends_on) for task in plan.logical.tasks)
    assert not any(touch(a, b) for a, b in itertools.combinations(drawing.nodes, 2))
    assert all(0 <= node.x <= drawing.width - node.width for node in drawing.nodes)
    for outline, node in itertools.product(drawing.outlines, drawing.nodes):
        assert touch(outline, node) == (plan.mapping[node.id] == outline.id)


def test_a_huge_plan_is_cut_and_says_so():
    plan = plan_of([[1]] * 500, random.Random(1))
    for drawing in (logical_drawing(plan), physical_drawing(plan)):
        assert (len(drawing.nodes), drawing.nodes_left_out) == (MAX_NODES, 500 - MAX_NODES)


def pieces(shown):
    found = (piece for line in shown.lines for piece in re.findall(r'data-at="(\d+)">(.*?)</span>', line.html))
    return [(int(at), html.unescape(text)) for at, text in found]


def test_a_span_marks_exactly_its_code_whatever_comes_before():
    code = '\ufeff/* é\r\n😀 */\r\nconst few = all.filter((x) => x < "</b>").length; // end'
    start, end = code.index("all"), code.index(".length")
    shown = listing(code, [(start, end)])
    assert shown.line_count == 3
    assert "".join(text for at, text in pieces(shown) if start <= at < end) == code[start:end]
    assert all(code.startswith(text, at) for at, text in pieces(shown))


def test_a_long_program_is_shown_around_the_line_asked_for():
    shown = listing("".join(f"f({number});\n" for number in range(1, 10_001)), around=7_000)
    assert shown.shows(6_900) and shown.shows(7_100) and not shown.shows(1)
    assert ">7000<" in next(line.html for line in shown.lines if line.number == 7_000)


def test_an_empty_program_and_a_line_past_the_end_still_give_a_listing():
    assert [line.number for line in listing("", around=99).lines] == [1]
