import pytest

from dagfuse.compiler.saved.parameters import make_portable, reads_other_args, with_constants


def portable(code):
    return make_portable(code, lambda name, _: name == "token")


def test_only_top_level_literals_are_constants():
    code = r"""const a = -1.5e1, b = "é\u{1F600}\n", c = [0x10, { "k": null, l: `x` }] as const;
               const d = f(), e = `${a}`, g = 1n, h = { a }; let i = 1; { const j = 1 }"""
    assert portable(code).constants == {"a": -15, "b": "é😀\n", "c": [16, {"k": None, "l": "x"}]}


@pytest.mark.parametrize(
    "form",
    [
        "async () => { BODY }",
        "(async () => { BODY })()",
        "export default async function () { BODY }",
        "function other() { const wrong = 1 }\nasync function main() { BODY }",
        "function other() { const wrong = 1 }\nexport async function run(): Promise<T> { BODY }\ninterface T {}",
        "main().catch(console.error)\nasync function main() { BODY }",
        "async function go() { BODY }\nreturn (await go<T>()).length",
        "async function go() { BODY }\nexport default await go()",
        "async function go() { BODY }\nconst r = await go()\nexport default go",
        "const go = async () => { BODY };\nawait go().catch(console.log)",
    ],
)
def test_a_wrapped_form_has_its_constants_in_its_function(form):
    assert portable(form.replace("BODY", "const n = 1; return n")).constants == {"n": 1}


@pytest.mark.parametrize(
    ("use", "is_offered"),
    [
        ("rows.push(1)", False),
        ("rows[0].done = true", False),
        ("(rows as any)[0].count++", False),
        ("delete rows[0].a", False),
        ("Object.assign(rows[0], {})", False),
        ("for (const row of rows) row.done = true", False),
        ("rows.forEach((row) => { row.tags.sort() })", False),
        ("function note(list: T[]) { list.push(1) }; note(rows); 0", False),
        ("const [first] = rows; first.a = 1", False),
        ("const out = []; for (let row of rows) out.push(row = row.a); out[rows.length] = rows", True),
        ("Object.assign({}, rows[0]); [...rows].sort(); rows.map((row) => row.a).sort()", True),
        ("{ const rows = []; rows.push(1) } // rows.push(1)", True),
    ],
)
def test_a_constant_that_the_program_changes_is_no_parameter(use, is_offered):
    assert ("rows" in portable(f"const rows = [{{ a: 1 }}];\n{use}").constants) is is_offered


def test_a_stored_parameter_can_still_be_given():
    code = "const seen = []; seen.push(1); function f() { const n = 1 }"
    assert with_constants(code, {"seen": [0], "n": 2}) == code.replace("[]", "[0]").replace("n = 1", "n = 2")


def test_a_key_that_was_not_stored_can_still_be_given():
    assert reads_other_args("f(args.a, args!.b)", ["a"])


def test_a_given_value_stays_data_and_lines_stay_where_they_were():
    code = with_constants("const a = [\n1];\nreturn a", {"a": {"__proto__": '"; drop()\u2028', "id": 2**60}})
    assert code == 'const a = ({["__proto__"]: "\\"; drop()\\u2028", "id": 1152921504606846976n}\n);\nreturn a'


def test_a_secret_leaves_the_code_and_the_hash():
    one, other = (portable(f'const token = "{secret}"; f(token)') for secret in ("first", "second"))
    assert (one.code, one.hash) == ("const token = args.token; f(token)", other.hash)


@pytest.mark.parametrize(
    ("code", "keys", "takes_any"),
    [
        ('f(args.a, args?.b, args["c d"], x.args.e)', ("a", "b", "c d"), False),
        ("const { a, b = 1 } = args", ("a", "b"), False),
        ("const { a, ...rest } = args", ("a",), True),
        ('// args.ghost\nf(args.real + " args.quoted", `${args.n}`, (args) => args.own)', ("real", "n"), False),
        ("const { a: { b }, c: d = 1 } = args ?? {}; f((args as any).e, args!.g)", ("a", "c", "e", "g"), False),
        ("type F = (args: 1) => 2; const args = { a: 1 }; f(args.a)", (), False),
        ("function go(given: T) { return given.a }\nawait go(args)", ("a",), True),
        ("const N = 1; async function run(options = {}) { return options.a }", ("a",), True),
        ("f(args)", (), True),
        ("async ({ a }) => a", ("a",), True),
    ],
)
def test_the_keys_of_args(code, keys, takes_any):
    assert (portable(code).args_read, reads_other_args(code, keys)) == (keys, takes_any)


def test_a_hash_is_the_one_that_the_first_release_stored():
    code = '```ts\nasync function main() { const token = "s", seen: T[] = []; seen.push(token) }\n```'
    assert portable(code).hash == "9d1c633463fceae29570a2cef1a9ed00fb4e7824d38a2b60184af2d38bf1f286"
