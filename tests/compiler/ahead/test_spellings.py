"""What one look sees while the program waits for its first read. `R(x)` reads, and is answered with `{ v: x }`."""

import pytest

from tests.compiler.ahead.support import watch

START = "const xs = [1, 2, 3], out = [];\n"


def spelt(code):
    return START + code.replace("R(", "mcp.read.x(").replace("W(", "mcp.write.x(")


def each(body):
    return f"for (const x of xs) {{ const r = await R(x); {body} }} return out"


FORESEEN = [
    "const a = await R(1), b = await R(2); const c = await R(3); [a, b, c]",
    "return (await R(1)).v + (await R(2)).v + (await R(3)).v",
    "return `${(await R(1)).v} ${(await R(2)).v} ${(await R(3)).v}`",
    "return { ...(await R(1)), ...(await R(2)), c: await R(3) }",
    "return [JSON.stringify(await R(1)), Object.keys(await R(2)).length, String(await R(3))]",
    "for (let i = 0; i < xs.length; i++) out.push((await R(xs[i])).v); out",
    "let page = 1, sum = 0; while (page <= 3) sum += (await R(page++)).v; sum",
    "let n = 0; do { out.push(...Object.values(await R(++n))) } while (n < 3); out",
    "for (const [i] of xs.entries()) out[i] = await R(i + 1); out",
    "for (const x of new Set([1, 2, 2, 3])) out.push(await R(x)); out",
    "const m = new Map([[1, 0], [2, 0], [3, 0]]); for (const [k] of m) m.set(k, await R(k)); m",
    "for (const k in { 1: 0, 2: 0, 3: 0 }) out.push(await R(+k)); out",
    "while (xs.length) { const r = await R(xs.shift()); if (!r.v) continue; out.push(r) } out",
    "while (xs.length > 0) { const r = await R(xs.shift()); xs.push(...(r.more ?? [])) }",
    "for (let i = 0; i < xs.length; i++) { const r = await R(xs[i]); for (const m of r.more ?? []) xs.push(m) }",
    "for (const x of xs) { const r = await R(x); if (r.more) xs.push(r.more) }",
    "for (const x of xs) out.push(await R(x).catch(() => null)); out",
    "for (const x of xs) out.push(await R(x).then((r) => r.v > 1 ? r : null)); out",
    "for (const x of xs) try { out.push(JSON.parse((await R(x)).v)) } catch (e) { out.push(e.message) } out",
    "for (const x of xs) try { const r = await R(x); if (!r.v) throw new Error(); out.push(r) } catch {} out",
    "const get = async (x) => { const r = await R(x); if (!r.v) throw 1; return r };"
    "for (const x of xs) { try { out.push(await get(x)) } catch { out.push(null) } } out",
    "const get = async (x) => { const r = await R(x); if (!r.v) return null; return r.v };"
    "for (const x of xs) out.push(await get(x)); out",
    "async function walk([x, ...rest]) { if (!x) return []; return [await R(x), ...await walk(rest)] } walk(xs)",
    "async function walk(x) { const r = await R(x); for (const c of r.more ?? []) await walk(c); out.push(x) }"
    "for (const x of xs) await walk(x); out",
    "async function* all() { for (const x of xs) yield await R(x) } for await (const r of all()) out.push(r); out",
    "await xs.reduce(async (before, x) => { await before; out.push(await R(x)) }, null); out",
    "class Api { seen = []; async get(x) { const r = await R(x); if (r.v) this.seen.push(x); return r } }"
    "const api = new Api(); for (const x of xs) out.push(await api.get(x)); out",
    "async function main() { for (const x of args.list) out.push(await R(x)); return out }",
    "for (const x of xs) { const u = new URL(`http://h/?p=${x}`); out.push(await R(+u.searchParams.get('p'))) } out",
    "for (const name of ['x', 'y', 'z']) out.push(await mcp.read[name](out.length + 1)); out",
    "for (const x of xs) { let c; do { const r = await R(x, c); c = r.next; out.push(r) } while (c) } out",
    "outer: for (const x of xs) { const r = await R(x); for (const y of xs) if (y === r.v) continue outer } out",
    "const users = xs.map((id) => ({ id })); for (const u of users) if ((await R(u.id)).v) u.ok = true; users",
    each("if (r.v % 2) continue; out.push(r.v)"),
    each("if (r.v > 1) out.push({ x, at: new Date(r.v).toISOString() }); else console.log(`no ${r.v}`)"),
    each("switch (r.v) { case 1: out.push(1); break; default: out.push(0) }"),
    each("const [first, { k } = {}] = Object.entries(r); out.push(first, k)"),
    each("(r.rows ?? []).filter((row) => row.ok).forEach((row) => { row.from = x; out.push(row) })"),
    each("if (r.more) out.push(await R(r.more))"),
    each("out.push(await R(r.v + 10))"),
    "const by = {};" + each("(by[r.v] ??= []).push(x)"),
    "const by = new Map();" + each("if (!by.has(r.v)) by.set(r.v, []); by.get(r.v).push(x)"),
    "const tidy = (r) => ({ ...r, t: String(r.v).trim() });" + each("if (r.v) out.push(tidy(r))"),
    "let best = 0;" + each("best = Math.max(best, r.v); if (r.v > best) best = r.v"),
    "for (const x of xs) out.push(await R(x), await R('same')); out",
    "class Missing extends Error { constructor(x) { super(`no ${x}`); this.name = 'Missing' } }"
    + each("try { if (!r.v) throw new Missing(x) } catch (e) { out.push(e.name) }"),
    each("out.push(new TextEncoder().encode(r.v).length, new Intl.NumberFormat('en').format(r.v))"),
    "new Map().get(1)?.list.push(1);" + each("out.push(r.tags?.join(String(x)))"),
    "try { throw 1 } catch (e) { var e = 2 }" + each("out.push(r)"),
    "Array.prototype.toJSON = function () { return this[0]?.path ? 'calls' : this };" + each("out.push(r)"),
]


@pytest.mark.parametrize("code", FORESEEN)
async def test_reads_that_no_answer_decides_are_foreseen(pool, code):
    run = await watch(pool, spelt(code))
    _, reads, _ = run.sights[0]
    assert run.error is None
    assert [read for read in reads if read != "same"] == [2, 3]


HELD_BACK = [
    (each("if (r.v === 1) return x"), None),
    (each("if (r.v) break"), None),
    (each("if (!r.v) throw new Error()"), "throw"),
    (each("if (r.v) out.push(r); if (out.length >= 1) break"), None),
    (each("out.push(...[r.v].filter(Boolean)); if (out.length) break"), None),
    (each("out.push(r.v); if (out.includes(1)) break"), None),
    (each("out.push(r); if (out.some((one) => one.v)) break"), None),
    (each("if (typeof r.v === 'number') break"), None),
    (each("if (Array.isArray(r.v) || !(r instanceof Error)) break"), None),
    (each("if (r.v) xs.pop()"), None),
    (each("if (r.v) xs.length = 1"), None),
    (each("const list = r.v ? xs : out; list.pop()"), None),
    (each("(r.v ? xs : out).pop()"), None),
    (each("[r.v].flat().forEach(() => xs.pop())"), None),
    (each("Object.keys(r).forEach(() => xs.pop())"), None),
    (each("if (r.v) await W(1)"), None),
    (each("await W(r.v)"), "unused"),
    (each("await new Promise((done) => setTimeout(done, r.v))"), "timer"),
    (each("if (r.v) await new Promise((done) => setTimeout(done))"), "timer"),
    (each("out.push([r, Date.now()])"), "clock"),
    (each("if (r.v) out.push(new Date())"), "clock"),
    (each(""), "unused"),
    ("for (const x of xs) await R(x); 0", "unused"),
    ("const get = (x) => R(x); await get(1); return await get(2)", "unused"),
    ("const [a, b] = await Promise.all([R(1), R(2)]); return [a, await R(3)]", "unused"),
    ("const seen = {};" + each("if (r.v) seen[x] = true; if (Object.keys(seen).length) break"), None),
    ("const seen = new Set();" + each("seen.add(r.v); if (seen.size === 1) break"), None),
    ("let done; const note = (r) => { if (r.v) done = true };" + each("note(r); if (done) break"), None),
    ("let done; const end = () => { done = true };" + each("r.v && end(); if (done) break"), None),
    ("const s = { n: 0, add() { this.n++ } };" + each("if (r.v) s.add(); if (s.n) break"), None),
    ("const cut = (list) => list.pop();" + each("if (r.v) cut(xs)"), None),
    ("const on = { 1: () => xs.pop() };" + each("on[r.v]?.()"), "unfollowed"),
    ("const by = { 1: xs };" + each("const list = by[r.v]; list?.pop()"), None),
    (each("if (r.v) { const cut = (list) => list.pop(); cut(xs) }"), None),
    (each("Array.prototype.push.apply(out, r.more ?? [1]); if (out.length) break"), None),
    (each("if (r.v) out.push(r); const { length } = out; if (length) break"), None),
    (each("await (r.v > 5 ? Promise.reject(new Error()) : r.v > 0)"), "throw"),
    (
        "class A { constructor() { xs.pop() } } class B extends A { constructor() { super() } }"
        + each("if (r.v) new B()"),
        None,
    ),
    ("const m = new Set(xs); for (const x of m.keys()) m.delete((await R(x)).v + 1); m", None),
    ("const a = await R(1); for (const i of new Array(a.v - 1).keys()) out.push(await R(i)); out", None),
    ("const a = await R(1); return a.more?.list.concat(await R(2))", None),
    ("let i = 2; const a = await R(1); a.more?.[i++]; return await R(i)", None),
    ("return await R(await new Promise((end) => R(1).then((r) => { if (r.v) end(2); end(3) })))", "unfollowed"),
    ("let c = 1; for (const x of xs) c = (await R(c)).v + 1; c", None),
    ("let page = 1, more = true; while (more) more = (await R(page++)).v < 2; page", None),
    ("for (const x of xs) try { return await R(x) } catch {}", None),
    ("for (const x of xs) out.push(await R(1)); return await mcp.read.y(2)", "repeat"),
    ("let n = 0; while (!(await R(1)).v) n++; return await R(2)", "repeat"),
    ("const a = await R(1); return a.v ?? await R(2)", None),
    ("const a = await R(1); let b = a.v; b ||= await R(2); b", None),
    ("const a = await R(1); return await R({ a: new Map([[1, a.values]]) })", None),
    ("const a = await R(1); return await R(Math.random() < 2 && a.v)", None),
    ("const a = await R(1); if (a.v) Math.random(); return await R(Math.random())", "unfollowed"),
    ("const a = await R(1); return [a, await Promise.race([0]).then(() => R(2))]", "answer"),
]


@pytest.mark.parametrize(("code", "obstacle"), HELD_BACK)
async def test_no_read_is_foreseen_past_what_may_decide_it(pool, code, obstacle):
    run = await watch(pool, spelt(code))
    assert (run.error, *run.sights[0][1:]) == (None, [], obstacle)


async def test_a_later_look_goes_by_the_answers_errors_timers_and_clock_so_far(pool):
    code = """
    const began = Date.now(), pick = Math.random();
    const name = await mcp.read.fail(0).catch((error) => error.message);
    await new Promise((done) => setTimeout(done));
    const { v } = await R(name);
    for (const x of xs) out.push(await R([v, x, began, pick]));
    return out
    """
    run = await watch(pool, spelt(code), looks=4)
    made, reads, _ = run.sights[3]
    assert reads == run.calls[made:] and len(reads) == 2


async def test_a_look_leaves_no_mark_on_the_run(pool):
    code = """
    const a = await R(1);
    console.log("once"); Promise.reject(new Error("kept")).catch(() => {});
    globalThis.n = (globalThis.n ?? 0) + 1; URL.n = (URL.n ?? 0) + 1;
    if (typeof a === "function") Promise.reject(new Error("only ahead"));
    return [a.v, globalThis.n, URL.n, (await R(2)).v]
    """
    assert (await watch(pool, spelt(code), looks=2)).result == [1, 1, 1, 2]
