import pytest

from tests.compiler.support import run_planned

BODY = "const r = await mcp.a.b(2); return r * 3;"


@pytest.mark.parametrize(
    "code",
    [
        f"```ts\n{BODY}\n```",
        f"\ufeff\r\n```\r\n{BODY}\r\n```\r\nThis gives six.",
        f"```js {BODY}```",
        f"Here is the program (it calls `a.b`):\r\n\r\n```typescript\r\n{BODY}\r\n```\r\nIt doesn't import a thing.",
        f"Code:\n```\n{BODY}\n```",
        f"/* For example:\n```ts\nawait mcp.a.drop()\n```\n*/\n{BODY}",
        f"const LIMIT = 5; class Row {{}}; function helper() {{}}\nasync function run() {{ {BODY} }}",
        f"const main = async () => {{ {BODY} }}; function run() {{}}\nconst LIMIT = 5",
        f"#!/usr/bin/env deno\n{BODY}",
        f"async () => {{ {BODY} }}",
        f"// Does it\nasync function ({{ n }}: {{ n: number }}) {{ {BODY} }}",
        f"async function run() {{ {BODY} }}",
        f"const run = async () => {{ {BODY} }};",
        f"function unused() {{}}\nasync function main() {{ {BODY} }}",
        f"export default async function () {{ {BODY} }}",
        f"export default async () => {{ {BODY} }}",
        f"const k = 1\nexport default async function go() {{ {BODY} }}",
        f"export default async function go() {{ {BODY} }}\nawait go()",
        f"async function go() {{ {BODY} }}\nexport default go",
        f"export async function main() {{ {BODY} }}",
        "import type { T } from 'x'\nexport const r: T = await mcp.a.b(2)\nexport { r }\nexport default r * 3",
        f"(async () => {{ {BODY} }})();",
        f"function unused() {{}}\n(async function () {{ {BODY} }})()",
        f"return await (async () => {{ {BODY} }})()",
        f"main().catch(console.error)\nasync function main() {{ {BODY} }}",
    ],
)
async def test_each_form_has_its_body_planned_and_run_once(pool, code):
    run = await run_planned(pool, code)
    assert (run.result, run.path, len(run.calls)) == (6, ["a:b", "code:multiply"], 1)


@pytest.mark.parametrize(
    "code",
    [
        "async function go() { BODY }\nconst n = await go()\nexport default go",
        "const go = async () => { BODY }\nconst start = () => go()\nexport default go\nawait start()",
        "export default async function go(again) { if (again === true) go(); BODY }\nconst n = await go(); n",
        "export default async function go() { BODY }\nfunction retry() { return go() }",
        "async function main() { BODY }\nconst n = await main()",
        "async function main() { BODY }\nasync function run() { return await main() }",
        "async function run(again) { if (again === true) run(); BODY }\nconst LIMIT = 5",
        "async function go() { BODY }\ngo.description = 'Gives six'\nexport default go",
    ],
)
async def test_an_entry_function_is_called_unless_the_program_calls_it(pool, code):
    run = await run_planned(pool, code.replace("BODY", BODY))
    assert (run.result, len(run.calls)) == (6, 1)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("1; 2 // two", 2),
        ("const a = 1, { b: [c] } = { b: [2] }", 2),
        ("const a = 1; function f() {} interface I {} type T = I;", 1),
        ("const a = 1; enum E { A }", 1),
        (
            "const a = [1], f = () => 1; var n = 0; class C {} l: for (const x of a) { var m = ++n }",
            {"a": [1], "n": 1, "m": 1},
        ),
        ("const a = 1, b = 2\n{ a, b }", {"a": 1, "b": 2}),
        ("const a = 1 // and so,\r\n  { a }", {"a": 1}),
        ("const a = 1; { a } // the result", {"a": 1}),
        ("{ n: 1 as number, m: await f(), ...args };\nfunction f() { return 2 } type T = 1", {"n": 4, "m": 2}),
        ("```ts\nexport const a = 1\nfor (;;) { break }\n{\n  b: { a },\n}\n```", {"b": {"a": 1}}),
        ("const a = 1\nif (a)\n{ a }", None),
        ("const a = 1\nfor (const b of [])\n{ a, b }", {"a": 1}),
        ("const a = 1\n{ if (a) { a } }", None),
        ("const a = 1\n{ done: { while (!a) {} } }", None),
        ("const a = 1\n{ return }", None),
        ("let a\n{ a = 1 }", None),
        ("if (true) 1", None),
        ("", None),
        ("var yield = 1; yield + 1;\n5", 5),
        ("({ n }) => n + 1", 5),
        ("({ n }) => { var yield = n; return yield * 2 }", 8),
        ("export default function ({ n }) { var yield = n; return yield * 2 }", 8),
        ("const args = 7; args", 7),
    ],
)
async def test_implicit_result(pool, code, result):
    run = await run_planned(pool, code, {"n": 4})
    assert (run.result, run.error) == (result, None)
