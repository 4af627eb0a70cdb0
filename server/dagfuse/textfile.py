"""Text files as people save them."""

import codecs

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SAMPLE_BYTES = 4096


def decode_text(data: bytes) -> str:
    """The text without its byte order mark. Never fails: bytes that mean nothing become U+FFFD."""
    return data.decode(encoding_of(data), errors="replace").lstrip("\ufeff")


def encoding_of(data: bytes) -> str:
    """A codec that leaves any byte order mark in the text, so that encoding it again gives the same bytes."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # In UTF-16 every other byte of ASCII is zero, and code and JSON are largely ASCII.
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if len(data) % 2 == 0 and abs(odd - even) > len(sample) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
