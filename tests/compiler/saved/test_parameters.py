import pytest

from dagfuse.compiler.saved.parameters import make_portable, takes_any_args, with_constants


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
        "const go = async () => { BODY };\nawait go().catch(console.log)",
    ],
)
def test_a_wrapped_form_has_its_constants_in_its_function(form):
    assert portable(form.replace("BODY", "const n = 1; return n")).constants == {"n": 1}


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
        ("f(args)", (), True),
        ("async ({ a }) => a", (), True),
    ],
)
def test_the_keys_of_args(code, keys, takes_any):
    assert (portable(code).args_read, takes_any_args(code)) == (keys, takes_any)
