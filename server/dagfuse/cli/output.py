"""Text for a terminal, which must act on nothing that a user or an upstream wrote."""

import json
import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_PIPE_COLUMNS = 140
# Control characters but tab and newline, the marks that reorder or break a line, and lone surrogates.
_INTERPRETED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """`text` with whatever a terminal would act on written as an escape."""
    return _INTERPRETED.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def json_text(value: object, indent: int | None = 2) -> str:
    """JSON that is safe on a terminal and still parses to `value`."""
    return safe(json.dumps(value, indent=indent, ensure_ascii=False))


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup in what it prints. Style with `rich.text.Text`, and pass text through `safe`."""
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=_PIPE_COLUMNS if piped else None)
