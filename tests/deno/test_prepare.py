import pytest

from dagfuse.errors import RunError

from .driver import result_of


async def prepare(pool, text):
    async with pool.lease() as sandbox:
        return await sandbox.prepare(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "with ({ a: 1 }) { var b = 010, static = a, yield = 2; delete b }",
        "if (1 < 010) [].map(x => x > (2))",
        "return await new.target // no line break after this",
        "'é😀\0'\r\n<!-- a comment of old",
    ],
)
async def test_javascript_is_left_as_it_is(pool, text):
    prepared = await prepare(pool, text)
    assert (prepared.javascript, prepared.source_map) == (text, None)


async def test_types_are_blanked_and_positions_hold(pool):
    text = 'interface A { é: "😀" }\nconst é: "😀" = 1 as A, b = é!; return b'
    prepared = await prepare(pool, text)

    def units_before(code, mark):
        return len(code[: code.index(mark)].encode("utf-16-le"))

    assert units_before(prepared.javascript, "return") == units_before(text, "return")
    assert await result_of(pool, prepared.javascript) == 1


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("const f = (x) => x, T = 1; return f<T>(7)", 7),
        ("const f = (x) => x[0], T = 1; return f<T>`a`", "a"),
        ("enum E { A = 1, B }\nreturn [E.B, E[1]]", [2, "A"]),
        ("// note\nclass P { constructor(private x: number) {} }\nreturn new P(3)", {"x": 3}),
        ("return <number>4", 4),
        ("const f = async <T,>\n(x: T) => x; return f(5)", 5),
        ("const é = '😀', f = async<T extends 'é'> // any\r\n  (x: T) => x; return f('async  (')", "async  ("),
        ("enum E { A }\nconst f = async <T,>\n(x: T) => x; return f(E.A)", 0),
    ],
)
async def test_typescript_means_what_typescript_says(pool, text, result):
    assert await result_of(pool, (await prepare(pool, text)).javascript) == result


@pytest.mark.parametrize(
    ("text", "line", "column", "says"),
    [
        ("const a = 1;\nconst b = ;", 2, 11, "Unexpected token ';'"),
        ("const a: number = 1;\n\tconst é日: '😀' = ;", 2, 19, "Expression expected"),
        ("let a: number;\nlet b = '😀', a;", 2, 15, "already been declared"),
        ("enum E { A }\n\nlet a;   let a;", 3, 14, "already been declared"),
        ("const a = 1;\nif (a) {\n", 2, 9, "Unexpected end of input"),
        ("const a = [1,", 1, 14, "Unexpected end of input"),
        ("const s = “quoted”", 1, 11, "Invalid or unexpected token"),
        ("a();\n  }\nb();", 2, 3, "Unexpected token '}'"),
        ("a();\n} + function () {", 2, 1, "Unexpected token '}'"),
        ("} while (true) {", 1, 1, "Unexpected token '}'"),
        ("let a: number }\n{", 1, 15, "Unexpected token '}'"),
        ("\nreturn import.meta.url", 2, 15, "import.meta"),
        ("({ get a(p) {} })", 1, 9, "Getter"),
        ("class A { \\u0023p }", 1, 11, "Invalid"),
    ],
)
async def test_a_syntax_error_is_placed(pool, text, line, column, says):
    with pytest.raises(RunError) as caught:
        await prepare(pool, text)
    error = caught.value
    assert (error.kind, error.line, error.column) == ("syntax", line, column), error.message
    assert says in error.message


@pytest.mark.parametrize("text", ["}); (async function () {", "} async function $program() {", "}, function () {"])
async def test_text_cannot_close_its_function(pool, text):
    with pytest.raises(RunError) as caught:
        await prepare(pool, text)
    assert caught.value.kind == "syntax"


async def test_nesting_past_the_parsers_is_a_limit(pool):
    with pytest.raises(RunError) as caught:
        await prepare(pool, "[" * 50_000 + "]" * 50_000)
    assert caught.value.kind == "limit"
    assert await result_of(pool, "return 1") == 1
