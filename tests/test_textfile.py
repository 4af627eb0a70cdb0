import pytest

from dagfuse.textfile import decode_text

TEXTS = ["", "1", "{}", "1+1\n", 'return "é"', '{"a": "“€5” — Größe"}', 'const nul = "\0";\n\n', 'return "\x1b[31m"']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_short_texts_read_the_same_however_they_were_saved(encoding):
    assert [decode_text(text.encode(encoding)) for text in TEXTS] == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(encoding):
    text = "let a = 1;\n" * 30_000 + 'return "café"'
    assert decode_text(text.encode(encoding)) == text
