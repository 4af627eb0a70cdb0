import pytest

from dagfuse.compiler.saved.identity import code_hash


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a(); b();", "a()\r\n/* then */ b() // done"),
        ("f('x', [1, 2,],)", 'f("x", [1, 2])'),
        ("for (;;) { continue }", "for (;;) {\n continue\n}"),
        ("\ufeff```ts\nreturn;\n```", "return\n"),
    ],
)
def test_layout_is_no_difference(one, other):
    assert code_hash(one) == code_hash(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("return f()", "return\nf()"),
        ("f('a b')", "f('a  b')"),
        ("f(`é ${a}`)", "f(`è ${a}`)"),
        ("f(/a b/)", "f(/ab/)"),
        ("[a, , b]", "[a, b]"),
        ("for (a;;) {}", "for (;a;) {}"),
        ("if (a) b(); c()", "if (a) { b(); c() }"),
        ("if (a); b()", "if (a) b()"),
    ],
)
def test_meaning_is(one, other):
    assert code_hash(one) != code_hash(other)
