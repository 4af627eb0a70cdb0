"""What a program can count on: its globals, its values and its errors."""

import json
import re

import pytest

from .driver import result_of, run

IN_BOTH_REALMS = pytest.mark.parametrize("prelude", ["", "URL;"], ids=["context", "main"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("undefined", None),
        (
            "[10n ** 20n, new Date(0), NaN, -Infinity, () => 1]",
            ["1" + "0" * 20, "1970-01-01T00:00:00.000Z", None, None, None],
        ),
        ("{ u: undefined, m: new Map([['a', new Set([1])], [{ k: 1 }, 2]]) }", {"m": {"a": [1], '{"k":1}': 2}}),
        ("new (class extends TypeError {})('t')", {"name": "TypeError", "message": "t"}),
        ("(c => (c.self = [c], c))({})", {"self": ["[Circular]"]}),
        ("(s => [s, s])({ a: 1 })", [{"a": 1}, {"a": 1}]),
        ("[Object('s'), { toJSON: (key) => key }, { get a() { return 1 } }]", ["s", "1", {"a": 1}]),
        ("{ '\\ud800': 'cut \\ud83d\\0' }", {"\ufffd": "cut \ufffd\0"}),
        ("{ a: mcp.std.echo(1), b: [Promise.resolve({ c: mcp.std.echo(2) })] }", {"a": 1, "b": [{"c": 2}]}),
        ("(c => (c.p = Promise.resolve(c), c))({})", {"p": "[Circular]"}),
        ("new Map([['b', Promise.resolve(1)], ['\\x000\\0', Promise.resolve(2)]])", {"b": 1, "\x000\0": 2}),
    ],
)
async def test_values_out(pool, value, expected):
    assert await result_of(pool, f"return {value}") == expected


async def test_big_integers_come_and_go_with_their_digits(pool):
    code = "const r = await mcp.std.echo(args); return Object.values(r).map((v) => typeof v)"
    args = '{"big":-12345678901234567891,"safe":9007199254740991,"text":" 12345678901234567891 ","float":1e+30}'
    outcome = await run(pool, code, args_json=args)
    assert outcome.calls[0].args_json == f"[{args}]"
    assert outcome.result == ["bigint", "number", "string", "number"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("JSON.stringify(await mcp.std.echo({ id: ID }))", '{"id":12345678901234567891}'),
        ("JSON.stringify(await mcp.std.echo({ a: 1, id: ID }), ['id'], 1)", '{\n "id": 12345678901234567891\n}'),
        ("JSON.stringify(await mcp.std.echo([ID]), (_, v) => v)", "[12345678901234567891]"),
        ("JSON.stringify(await mcp.std.echo(ID), (_, v) => typeof v)", '"bigint"'),
        ("JSON.parse(JSON.stringify(await mcp.std.echo({ id: ID }))).id === ID", True),
        ("JSON.parse(await mcp.std.echo({ id: ID }), (_, v) => v).id === ID", True),
        ("(JSON.stringify(await mcp.std.echo(ID)), [typeof JSON.parse('9'.repeat(20)), ID.toJSON])", ["number", None]),
        ("await Promise.try(() => JSON.stringify(ID)).catch((error) => error.name)", "TypeError"),
    ],
)
async def test_a_big_integer_that_was_handed_over_survives_json(pool, expression, expected):
    assert await result_of(pool, f"const ID = 12345678901234567891n; return {expression}") == expected


@pytest.mark.parametrize("prelude", ["", "URL;"], ids=["context", "main"])
async def test_bytes_go_to_a_tool_as_base64(pool, prelude):
    code = """const bytes = new Uint8Array([0, 104, 105]), { buffer } = bytes;
    return mcp.std.echo([bytes.subarray(1), { buffer }, new DataView(buffer, 1, 1), new Float32Array(1)])"""
    assert await result_of(pool, prelude + code) == ["aGk=", {"buffer": "AGhp"}, "aA==", {"0": 0}]


async def test_a_built_in_that_is_watched_looks_as_it_did(pool):
    code = """return ["Proxy", "FinalizationRegistry", "Date"].map((name) => {
      const { value, writable, enumerable } = Object.getOwnPropertyDescriptor(this, name);
      return value.name === name && writable && !enumerable && (value.prototype?.constructor ?? value) === value })"""
    assert await result_of(pool, code) == [True] * 3


async def test_only_a_tool_result_may_be_parsed_again(pool):
    code = """const r = await mcp.std.echo({ a: [1] });
    const throws = (value) => { try { JSON.parse(value); return false } catch { return true } };
    return [JSON.parse(r) === r, throws({ a: 1 }), throws(args), JSON.parse("[1]", (k, v) => v === 1 ? 2 : v)]"""
    assert await result_of(pool, code) == [True, True, True, [2]]


async def test_mcp_is_a_tree_of_callables(pool):
    code = """await mcp.click("#a", undefined); await mcp["my-server"].get.raw(); await mcp.std.echo.call(null, 1);
    await mcp.odd.call(); await mcp.odd.then(); await mcp.std; const { std } = mcp;
    return [Object.keys(mcp), Object.keys(std), "echo" in std, "no" in std, std.echo === mcp.std.echo]"""
    outcome = await run(pool, code)
    assert outcome.result == [["std", "odd"], ["echo", "fail"], True, False, True]
    assert [(".".join(call.path), call.args_json) for call in outcome.calls] == [
        ("click", '["#a"]'),
        ("my-server.get.raw", "[]"),
        ("std.echo", "[1]"),
        ("odd.call", "[]"),
        ("odd.then", "[]"),
    ]


async def test_a_forgotten_await_in_an_argument_sends_nothing(pool):
    outcome = await run(pool, "await mcp.std.echo({ id: Promise.resolve(1) })")
    assert "await it first" in outcome.failure.message
    assert (outcome.calls, outcome.failure.frames[0][0]) == ([], 2)


@IN_BOTH_REALMS
async def test_a_tool_error_can_be_caught(pool, prelude):
    code = (
        "try { await mcp.std.fail() } catch (e) { return [e instanceof ToolError, e instanceof Error, `${e}`, e.tool] }"
    )
    assert await result_of(pool, prelude + code) == [True, True, "ToolError: it broke", "std:fail"]


@IN_BOTH_REALMS
async def test_the_console_is_denos(pool, prelude):
    code = """console.log("%s has %d", "a", 2, new Map([[1, { b: [1n, "c"] }]]), new (class P { x = null })());
    console.group("g"); console.warn(new Set([undefined])); console.groupEnd(); console.error(new RangeError("r"));
    console.table([{ a: 1 }]); console.log(); console.info("\\ud800")"""
    assert (await run(pool, f"{prelude}\n{code}")).logs == [
        'a has 2 Map(1) { 1 => { b: [ 1n, "c" ] } } P { x: null }',
        "g",
        "  Set(1) { undefined }",
        "RangeError: r\n    at program.js:4:95",
        "┌───────┬───┐\n│ (idx) │ a │\n├───────┼───┤\n│     0 │ 1 │\n└───────┴───┘",
        "",
        "\ufffd",
    ]


@IN_BOTH_REALMS
async def test_timers_and_microtasks_keep_their_order(pool, prelude):
    code = """const seen = [];
    setTimeout((x) => seen.push(x), 20, "late"); setTimeout(() => seen.push("soon"));
    const never = setTimeout(() => seen.push("never"), 10); clearTimeout(setTimeout(() => seen.push("nor"), 1));
    let rounds = 0;
    const interval = setInterval(() => { seen.push(++rounds); if (rounds === 2) clearInterval(interval) }, 3);
    queueMicrotask(() => seen.push("micro"));
    await mcp.std.echo(); clearTimeout(never);
    await new Promise((resolve) => setTimeout(resolve, 30)); return seen"""
    assert await result_of(pool, prelude + code) == ["micro", "soon", 1, 2, "late"]


@IN_BOTH_REALMS
async def test_proto_is_an_ordinary_key_as_in_deno(pool, prelude):
    code = 'const counts = {}; counts["__proto__"] = (counts["__proto__"] ?? 0) + 1; return counts'
    assert await result_of(pool, prelude + code) == {"__proto__": 1}


async def test_the_web_globals_are_the_real_ones(pool):
    code = """const bytes = new TextEncoder().encode("é"), copy = structuredClone({ m: new Map([[1, 2]]) });
    const sizes = [];
    const digest = (size) => crypto.subtle.digest("SHA-256", new Uint8Array(size)).then(() => sizes.push(size));
    await Promise.all([2e6, 1].map(digest));
    const refused = await crypto.subtle.digest("none", bytes).catch((error) => error);
    return [new URL("https://example.com/?q=1").searchParams.get("q"), atob(btoa("hi")), bytes instanceof Uint8Array,
      new TextDecoder().decode(bytes), copy.m instanceof Map, sizes, refused.name,
      new Uint8Array(await crypto.subtle.digest("SHA-1", new Uint8Array())).toHex().slice(0, 8)]"""
    assert await result_of(pool, code) == ["1", "hi", True, "é", True, [2e6, 1], "NotSupportedError", "da39a3ee"]


async def test_a_web_global_can_be_reached_by_a_computed_name(pool):
    assert await result_of(pool, 'return typeof globalThis["U" + "RL"]') == "function"


async def test_randomness_follows_the_seed(pool):
    code = """const words = crypto.getRandomValues(new Uint32Array(2));
    return [Math.random(), crypto.randomUUID(), crypto.randomUUID(), [...words]]"""
    first, again, other = [await result_of(pool, code, seed=seed) for seed in "aab"]
    assert first == again
    assert all(mine != theirs for mine, theirs in zip(first, other, strict=True))
    assert first[1] != first[2]
    assert re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", first[1])


async def test_math_random_is_uniform(pool):
    code = """const bins = Array(10).fill(0);
    for (let i = 0; i < 1e5; i++) bins[Math.floor(Math.random() * 10)]++;
    return bins"""
    bins = await result_of(pool, code)
    assert len(bins) == 10
    assert all(9_600 < count < 10_400 for count in bins)


async def test_every_way_to_ask_the_time_is_recorded_and_replayed(pool):
    code = """const format = new Intl.DateTimeFormat("en", { year: "numeric" });
    class Day extends Date {}
    return [Date.now(), +new Date(), +new Day(), +new (new Date(0).constructor)(),
      Temporal.Now.instant().epochMilliseconds, Date().includes("2001"), format.format(),
      format.formatToParts()[0].value, Temporal.Now.plainDateISO().year]"""
    assert sum(count for _, count in (await run(pool, code)).steps[-1].clock) == 9
    replayed = await run(pool, code, clock=[(1e12, 2), (1e12 + 5, 7)])
    assert replayed.result == [1e12, 1e12, 1e12 + 5, 1e12 + 5, 1e12 + 5, True, "2001", "2001", 2001]
    assert replayed.steps[-1].clock == []


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("await fetch('https://example.com')", "fetch is not available: a program has no network"),
        ("Deno.env.toObject()", "Deno is not available"),
        ("process.env.HOME", "process is not available"),
        ("require('node:fs')", "require is not available"),
        ("await import('node:fs')", "import() is not available"),
        ("eval('1')", "cannot make code from text"),
        ("console.log.constructor('return 1')()", "cannot make code from text"),
        ("null.x", "Cannot read properties of null"),
        ("Promise.reject(new Error('lost')); await mcp.std.echo()", "lost"),
        ("setTimeout(() => { throw new Error('late') })", "late"),
        ("queueMicrotask(() => { throw new Error('soon') })", "soon"),
        ("(function again() { again() })()", "Maximum call stack size exceeded"),
    ],
)
async def test_an_error_is_explained_at_its_line(pool, code, says):
    failure = (await run(pool, f"\n\n{code}")).failure
    assert says in failure.message
    assert failure.frames[0][0] == 4


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("throw 'text'", "text"),
        ("throw { code: 7 }", '{"code":7}'),
        ("throw { get message() { throw 1 } }", "The program threw a value that cannot be read."),
        ("return { a: Promise.reject(new Error('nested')) }", "nested"),
    ],
)
async def test_anything_can_be_thrown(pool, code, message):
    assert (await run(pool, code)).failure.message == message


async def test_awaiting_what_nothing_can_resolve_fails_at_once(pool):
    assert "nothing can resolve" in (await run(pool, "await new Promise(() => {})")).failure.message


@IN_BOTH_REALMS
async def test_the_runtime_survives_changed_built_ins(pool, prelude):
    code = """const broken = () => { throw "used" }, { defineProperty } = Object;
    const owners = [Array.prototype, String.prototype, Map.prototype, WeakMap.prototype, RegExp.prototype, JSON, Object,
      Function.prototype, Reflect, Object.getPrototypeOf(Uint8Array.prototype), Object.getPrototypeOf([].values())];
    const targets = owners.flatMap((owner) => Reflect.ownKeys(owner)
      .filter((key) => typeof Object.getOwnPropertyDescriptor(owner, key).value === "function")
      .map((key) => [owner, key]));
    for (let i = 0; i < targets.length; i++) targets[i][0][targets[i][1]] = broken;
    defineProperty(Array.prototype, "0", { __proto__: null, set: broken });
    Promise.prototype.then = broken;
    await new Promise((resolve) => setTimeout(resolve, 1));
    try { await mcp.std.fail() } catch (error) { console.log(error.message) }
    return [await mcp.std.echo({ a: [1] }), Date.now() > 0]"""
    outcome = await run(pool, prelude + code)
    assert (outcome.result, outcome.logs) == ([{"a": [1]}, True], ["it broke"])


async def test_a_preview_is_small_and_runs_none_of_the_program(pool):
    code = """const seen = [];
    return { seen, get g() { return seen.push("get") },
      p: new Proxy({}, { ownKeys() { seen.push("keys"); return [] } }),
      t: { toJSON: () => seen.push("toJSON") },
      e: new TypeError("t"), m: new Map([["k", new Set([1n])]]), d: new Date(NaN),
      rows: Array.from({ length: 1000 }, () => ({ text: "x".repeat(1000) })), after: seen.length }"""
    preview = (await run(pool, code)).steps[-1].result_preview
    assert len(json.dumps(preview)) < 3000
    assert preview["rows"][-1] == "… 990 more"
    assert [preview[key] for key in ("seen", "g", "p", "t", "e", "m", "d")] == [
        [],
        "[Getter]",
        "[Proxy]",
        {"toJSON": "[Function]"},
        {"name": "TypeError", "message": "t"},
        {"k": ["1"]},
        None,
    ]
