import pytest

from tests.compiler.support import plan_of

A, B = "const a = await mcp.read.x(1); void a;", "const b = await mcp.read.x(2); void b;"


def overlaps(plan):
    return any(decision.rule == "overlap" and decision.applied for decision in plan.decisions)


def reasons(plan, *, applied):
    return " | ".join(decision.reason for decision in plan.decisions if decision.applied is applied)


@pytest.mark.parametrize(
    "code",
    [
        A + B + "[a, b]",
        f"async () => {{ {A} new Date(a).getDay(); {B} }}",
        f"const t = Date.now(); {A} a instanceof Date; Date.parse(a); {B} performance.now() - t",
        f"{{ const Date = Object; {A} new Date(); {B} }}",
        "let a; a = await mcp.read.x(1); const { b, c } = await mcp.read.x(2); [a, b]",
        A + "if (a) console.log(a); for (;;) break;" + B,
        A + "const [b, c] = await Promise.all([mcp.read.x(2), mcp.read.x(3)]); b + c",
        A + "const { k } = args, id = k.toUpperCase(); const b = await mcp.read.x(f(`${id}-${args.l[1] + 1}`))",
        "const q = {};" + A + "q.id = 2; const b = await mcp.read.x(q)",
        "const get = (n) => mcp.read.x(n * 2); const a = await get(1), b = await get(2); a + b",
        "for (const [, n] of [[0, 5], [0, 6]]) { try { console.log(await mcp.read.x(n)) } catch {} }",
        "const get = async (n) => await mcp.read.x(n); for (const n of args.l) console.log(await get(n))",
        "for (let page = 1; page < 9; page++) out.push(await mcp.read.x(page))",
        "const queue = [1]; while (queue.length) { const r = await mcp.read.x(queue.shift()); if (r) continue }",
        "const xs = await mcp.read.x(); for (const x of xs) { const r = await mcp.read.x(x.id); x.name = r.name }",
        "for (const x of xs) if (x) f(await mcp.read.x(x))",
    ],
)
def test_independent_reads_are_said_to_overlap(code):
    plan = plan_of(code)
    assert overlaps(plan)
    assert "waits" not in reasons(plan, applied=False)


@pytest.mark.parametrize(
    "turn",
    [
        "try { out.push(check(await mcp.read.x(x))) } catch {}",
        "out.push(await mcp.read.x(x).then((r) => r.items))",
        "if (seen.has(x)) continue; seen.add((await mcp.read.x(x)).next)",
        "if (x in seen) continue; const r = await mcp.read.x(x); seen[r.next] = true",
        "const at = low + x; if (await mcp.read.x(at)) low++",
        "const r = await mcp.read.x(x); if (r.last) xs.pop()",
    ],
)
def test_nothing_is_claimed_of_a_loop_that_only_a_run_can_tell(turn):
    start = "const xs = [1, 2], seen = new Set(), check = (r) => { if (!r) throw r }; let low = 0;"
    plan = plan_of(f"{start} for (const x of xs) {{ {turn} }}")
    assert not overlaps(plan)
    assert "the text does not show" in reasons(plan, applied=False)


def test_a_read_after_a_continue_is_not_said_to_overlap():
    plan = plan_of("for (const x of xs) { const a = await mcp.read.x(x); if (a) continue; f(await mcp.read.y(x)) }")
    assert "task_n2 waits: it may not pass a possible continue" in reasons(plan, applied=False)


def test_an_early_read_does_not_pull_forward_what_follows_it():
    plan = plan_of(A + "const b = await mcp.read.x(a), c = await mcp.read.x(3); c.trim(); void b; await mcp.a.b()")
    assert plan.physical.layers == [["task_n1", "task_n3"], ["task_n2"], ["task_c1"], ["task_n4"]]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (A + "mcp.a.b();" + B, "may write"),
        ("const save = () => mcp.a.b();" + A + "const s = await save();" + B, "may write"),
        (A + "mcp.read[name]();" + B, "not known in advance"),
        (A + "const s = await mcp.slow.x();" + B, "policy.sequential"),
        (A + "await mcp.read.x(3);" + B, "not used"),
        ("const poll = () => mcp.read.x(3);" + A + "await poll();" + B, "a function"),
        ("const ready = await mcp.read.x(1);" + B, "not used"),
        ("const { ok } = (await mcp.read.x(1)).status;" + B, "not used"),
        ("let ready; ready = await mcp.read.x(1);" + B, "not used"),
        ("const poll = () => mcp.read.x(3);" + A + "const ready = await poll();" + B, "not used"),
        ("const [a, ready] = await Promise.all([mcp.read.x(1), mcp.read.x(3)]); void a;" + B, "not used"),
        ("for (const x of xs) { const ready = await mcp.read.x(x) }", "not used"),
        (A + "const b = await mcp.read.x(1)", "repeats"),
        ("const jobs = [() => { throw 1 }];" + A + "jobs[0]();" + B, "a function"),
        (A + "setTimeout(f);" + B, "a timer"),
        ("const sleep = () => new Promise((r) => setTimeout(r));" + A + "await sleep();" + B, "a timer"),
        (A + "await promise;" + B, "a wait"),
        (A + "if (a) return;" + B, "return"),
        ("const check = (x) => { if (!x) throw x };" + A + "check(a);" + B, "throw"),
        (A + f"if (a) {{ {B} }}", "branch"),
        (A + "const b = a && await mcp.read.x(2)", "branch"),
        (A + "const b = await mcp.read.x(a.id)", "has not come yet"),
        ("const q = {};" + A + "q.id = a.id; const b = await mcp.read.x(q)", "has not come yet"),
        ("for (const x of xs) { const r = await mcp.read.x(x); if (r) break }", "break"),
        ("for (const x of xs) await mcp.a.b(await mcp.read.x(x))", "may write"),
        ("for (const x of xs) f(await mcp.read.x(1))", "same read"),
        ("let n = 0; for (const x of xs) n = await mcp.read.x(x, n)", "has not come yet"),
        ("let more = true, n = 0; while (more) more = (await mcp.read.x(n++)).more", "whether there is another"),
        ("let n = 0; while (await mcp.read.x(n)) n++", "whether there is another"),
    ],
)
def test_barriers(code, reason):
    plan = plan_of(code)
    assert not overlaps(plan)
    assert reason in reasons(plan, applied=False)


@pytest.mark.parametrize(
    ("before", "reading"),
    [
        ("", "Date.now()"),
        ("", "new Date"),
        ("", "new Date(...[]).getTime()"),
        ("", "Date()"),
        ("", "(performance).now()"),
        ("", "globalThis['Date'].now()"),
        ("", "Temporal.Now.instant()"),
        ("", "console.timeEnd()"),
        ("const { now } = Date;", "now()"),
        ("const clock = { now: Date.now };", "clock.now()"),
        ("const format = new Intl.DateTimeFormat();", "format.format()"),
        ("const now = () => +new Date(); function lap(t = now()) { return t }", "lap()"),
        ("class Watch { constructor() { this.at = Date.now() } }", "new Watch()"),
    ],
)
def test_no_read_passes_a_reading_of_the_clock(before, reading):
    for code in (f"{A} {reading}; {B}", f"for (const x of xs) {{ {reading}; out.push(await mcp.read.x(x)) }}"):
        plan = plan_of(before + code)
        assert not overlaps(plan)
        assert "clock" in reasons(plan, applied=False)
        assert overlaps(plan_of(before + code.replace(reading, "")))


def test_overlap_can_be_turned_off():
    assert plan_of(A + B).physical.layers == [["task_n1", "task_n2"]]
    assert plan_of(A + B, enable_parallelization=False).physical.layers == [["task_n1"], ["task_n2"]]
