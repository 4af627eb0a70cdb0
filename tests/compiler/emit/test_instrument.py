"""An instrumented program does what the same text does with no compiler: result, error text, logs and calls."""

# ruff: noqa: E501

import pytest

from tests.compiler.support import run_plain, run_planned

PROGRAMS = [
    # References, which a wrapper would turn into plain values.
    "const o = { length() { return this === o } }; return [o.length(), (o.length)(), o.length`x`, (o?.length)()]",
    "const a = [1, 2, 3]; a.length = 2; a.length -= 1; (a.length)++; [a.length] = [5]; ({ n: a.length } = { n: 4 }); return a",
    "const o = { length: 1, p: { length: 2 } }; return [delete o.length, delete (o?.p.length), o]",
    "const o = {}; for (o.length of [7]); for (o.length in { k: 1 }); return o",
    "const o = { length: { B: class { v = 1 } } }; return new o.length.B().v",
    "return [typeof missing + 1, typeof (missing) === 'undefined']",
    # Short circuits and optional chains.
    "let n = 0; const no = null; return [no?.map(n++).length, no?.[n++].trim(), no?.(n++), 0 && n++, 1 || n++, n]",
    "const o = { l: [3, 1] }; return [o?.l.slice().sort((a, b) => a - b).length, o.l?.find((x) => x > 5)?.trim()]",
    "const o = { map: () => undefined }; return o?.map(1).length",
    "let f, g = 0; f ??= function () {}; g ||= () => {}; const o = { h: class {}, n: g }; return [f.name, g.name, o.h.name]",
    # Order of evaluation, and what only the program may trigger.
    "const log = []; const v = (n) => ({ valueOf() { log.push(n); return n } }); v(1) + v(2) * v(3) - v(4); return log",
    "let n = 0; const o = { get a() { return ++n }, toJSON() { return n += 9 } }; [o].map((x) => x).concat([o]); return n",
    "let x = 1; x += (x = 5) + await x; return x",
    "let x = 1; Promise.resolve().then(() => x++).then(() => x *= 5); const a = x + 1; await 0; return [a, x + 1, await 0 + x]",
    "let n = 0; const q = { get id() { return ++n } }; const a = await mcp.read.x(1), b = await mcp.read.x(q.id); return [a, b, n]",
    "let n = 0; const k = { toString: () => `k${n++}` }; return [await mcp.read.x(1), await mcp.read.x(`${k}`), n]",
    # Text that tree-sitter reads otherwise than V8.
    "const o = { p: Promise.resolve([1]) }; return (await (o).p).length + await (2) + await [3][0] + await `4`",
    "let a = 1; if (a) return\n(a + 1)",
    "const o = { await: 2, p: { await () { return 3 } } }; return [o?. await\n* o. await\n* 5, o.await + o.p.await (1)]",
    "const a = 1 <= await\nmcp.a.b(5)\nfor (const x of [1]) await\nmcp.a.b(x)\nreturn a",
    "var using, out = []; out.push(1)\nfor (using in { k: 1 }) out.push(using)\n;return out",
    "var using, n = 0; for (using of [1, 2]) /* twice */ console.log(void n++)",
    "let a = 1, b = 2; const c = b + a++\n;[a].map(console.log); b + a++\n[a].map((x) => console.log(x)); return [a, c]",
    "let f; f ||= () => {}\n(console.log)(1 + 1); return typeof f",
    "let\nMath = { round: () => 5 }\nreturn Math.round(1)",
    "function f() { return 1 }\n(console.log)(f() + 1)\nclass A {}\n[1].map((x) => console.log(x + 1))\n{}\n[2].map(String); return 1",
    "let n = 1; for (const x of [1, 2]) { n = n + x\n[n].length; n\n+ 1 } return n",
    "let n = 0; for (const x of [1, 2]) {\n console.log(x)\n n += x\n 'a'.trim()\n } return n",
    "let t = 0; for (const x of [1]) t += x // one\nfor (const x of [2]) { t += x } // two\ntry { t += 1 } // three\nfinally { t++ } return t",
    "var let = 1, x; for (; false; ) let // a name\nx = 1 + 1; return x + [1].map(String).await + 1",
    "let a = 0, b = 1; const c = a<!--b\n return c + 1 + /<!--/.source.length",
    "const all = await Promise.all([1].map(async (x) => [await mcp.a.b(x), () => all])); return all.length",
    "var yield = 2, x = 1; return x + yield + x",
    "function main() { var await = '2', x = 1; return x + await + x } return main()",
    "async function main() { [1].slice(0).nope() } return main().then(null).catch((e) => e.message)",
    "return await mcp.a.b(1, () => {} // last\n)",
    "const a = 1 /*\n*/ const b = a + 1; return b",
    "var yield = 2, async = [1], of = async.length; return[yield].map(String).length+of",
    "const é = 'é😀\u2028'; return\u00a0é.length + /[(]/.exec('(').length",
    # Scopes, modes and labels.
    "'use strict'; undeclared = 1 + 1",
    "undeclared = 1 + 1; return [undeclared, this === undefined, arguments.length]",
    "const $df = 1, $dfran = 2, \\u0024df1_ = 3; for (const x of [1]) x + 1; return $df + $dfran + $df1_",
    "const seen = []; with (new Proxy({}, { has: (_, k) => (seen.push(k), false) })) [1].map(String).length + 1; return seen",
    "for (const x of [1]) { if (!x) later + 1 } let later = 2; return later",
    "switch (1) { case 0: let skipped = 1; case 1: for (const x of [0]) if (x) skipped + 1 } return 1",
    "const out = []; a: b: for (let i = 0; i < 3; i++) c: for (const j of [1, 2]) { out.push(i + j); if (j) continue a } return out",
    "const fs = []; for (let i = 0; i < 2; i++) fs.push(() => i); if (0) for (;;); else do fs.push(() => 9); while (0) return fs.map((f) => f())",
    "const log = []; function* g() { try { yield 1 } finally { log.push('closed') } } for (const x of g()) { await mcp.a.b(x); break } return log",
    "const out = []; for await (const x of [mcp.a.b(1), 2]) out.push(x + 1); for (const k in (0, { a: 1 })) await mcp.a.b(k); return out",
    "try { return 1 + 1 } finally { for (const x of [1]) console.log(x * 2) }",
    "for (const x of [1]) throw { message: x + 1 }",
    # A program that changes the built-ins.
    "delete Array.prototype[Symbol.iterator]; Object.prototype.value = Object.prototype.chain = Object.prototype.reads = 1; for (let i = 0; i < 2; i++) await mcp.a.b(i + 1); return 'a'.trim()",
    # V8's own words, both caught and not.
    *(
        form.replace("BODY", body)
        for body in (
            "[1].map((x) => x).missing()",
            "const o = { a: 'x' }; o.a.trim().length.missing(1)",
            "const n = 5; for (const x of n) await mcp.a.b(x)",
            "const a = [1]; const [x] = a.length",
            "const a = [1]; const [x] = a.indexOf(1)",
            "const a = []; const { x } = a.at(0)",
            "const n = 1; (n + n + 2).missing()",
            "(await mcp.a.b({})).filter((x) => x)",
            "const n = {}; n.map((x) => mcp.a.b(x))",
            "for (const s of ['x']) { const r = s.trim().missing() }",
            "for (const n of [1]) { const r = (n * 2).missing() }",
            "mcp.a.b().missing()",
            "let i = 0; const l = ['x']; [...l, i++, /r/, `${i}`, i != 1, i ? 1 : 2].slice().missing()",
        )
        for form in ("BODY", "try { BODY } catch ({ message }) { return message }")
    ),
]


@pytest.mark.parametrize("code", PROGRAMS)
async def test_means_what_the_original_does(pool, code):
    planned, plain = await run_planned(pool, code, strategy="none"), await run_plain(pool, code)
    assert planned.behaviour == plain.behaviour


@pytest.mark.parametrize(
    "code",
    [
        "const n = 1; return " + " + ".join(["n"] * 1500),
        "let t; for (const n of [1]) t = " + " + ".join(["n"] * 1500) + "; return t",
        "let t; for (const n of [1]) t = await n + " + " + ".join(["n"] * 1499) + "; return t",
        "const no = 0; return " + " || ".join(["no"] * 1499) + " || 1500",
        "return ' 1500 '" + ".trim().toString()" * 500 + " * 1",
        "const n = 1500; if (n === 0) return 0;"
        + "".join(f"else if (n === {i}) return {i};" for i in range(900, 1501)),
        "const n = 1500; return " + "".join(f"n === {i} ? {i} : " for i in range(900, 1501)) + "0",
        "return " + "!" * 1000 + "1 * 1500",
        "const n = 1; return " + "(n + " * 190 + "1310" + ")" * 190,
        "let t = 1499;" + "for (const x of [1]) {" * 95 + "t += x" + "}" * 95 + "return t",
        "const f0 = () => mcp.a.b(1500);"
        + "".join(f"const f{i + 1} = (no) => no ? f{i}() + f{i}() : f{i}();" for i in range(60))
        + "return f60()",
    ],
    ids=lambda code: code[:40],
)
async def test_long_and_deep_programs_run(pool, code):
    assert (await run_planned(pool, code)).result == 1500
