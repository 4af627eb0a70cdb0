"""Reads a test262 checkout as programs: each file in each mode that its flags ask for."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

FOLDERS = ("language/expressions", "language/statements")
FINISHED = "Test262:Finished"

_FRONT_MATTER = re.compile(r"/\*---(.*?)---\*/", re.DOTALL)
_NEGATIVE = re.compile(
    r"^negative:(?=(?:\s+type:.*)?\s+phase: *(\w+))(?=(?:\s+phase:.*)?\s+type: *(\w+))", re.MULTILINE
)
_MODULE_FEATURES = {"dynamic-import", "import.meta", "import-defer", "source-phase-imports"}


@dataclass(frozen=True)
class Outcome:
    """What happened, in dagfuse or in plain Deno."""

    logs: list[str]
    result: object = None
    phase: str | None = None
    """Of a failure, in test262's words: parse or runtime."""
    error: str = ""


@dataclass(frozen=True)
class Case:
    body: str
    """The test's own statements, as the body of an async function."""
    harness: str
    is_async: bool
    negative: tuple[str, ...] | None
    """The phase and the type of the error that is expected."""

    def with_harness(self, function: str) -> str:
        """An expression that gives `function`, with the harness in a scope around it."""
        return f"(function () {{ var print = console.log;\n{self.harness}\nreturn ({function}); }})()"

    def fault(self, outcome: Outcome) -> str | None:
        """Why the test has failed, or None if it has passed."""
        if self.negative:
            phase, name = self.negative
            is_expected = outcome.phase == phase and outcome.error.startswith(name)
            return None if is_expected else f"expected a {name} at {phase}, got {outcome.error or 'none'}"
        if outcome.phase:
            return outcome.error
        if outcome.result != FINISHED:
            return "it did not reach its last statement"
        if self.is_async and outcome.logs != ["Test262:AsyncTestComplete"]:
            return " ".join(outcome.logs) or "it never called $DONE"
        return None


def _listed(front_matter: str, key: str) -> list[str]:
    """A YAML list, in brackets or in dashes."""
    found = re.search(rf"^{key}:\s*(\[[^\]]*\]|(?:\s*- .*)+)", front_matter, re.MULTILINE)
    return re.findall(r"\w[\w./-]*", found[1]) if found else []


@functools.cache
def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


class Checkout:
    def __init__(self, root: Path, *, in_loop: bool) -> None:
        self._in_loop = in_loop
        self._harness, self._tests = root / "harness", root / "test"

    def names(self, folders: Sequence[str]) -> list[str]:
        paths = (path for folder in folders for path in (self._tests / folder).rglob("*.js"))
        return sorted(path.relative_to(self._tests).as_posix() for path in paths if "_FIXTURE" not in path.name)

    def cases(self, name: str) -> Iterator[Case]:
        """Nothing for a test of modules."""
        text = (self._tests / name).read_bytes().decode()  # some tests are about their line endings
        front_matter = found[1] if (found := _FRONT_MATTER.search(text)) else ""
        flags = _listed(front_matter, "flags")
        if "module" in flags or _MODULE_FEATURES.intersection(_listed(front_matter, "features")):
            return
        includes = ["assert.js", "sta.js", *_listed(front_matter, "includes")]
        harness = "\n".join(_text(self._harness / include) for include in includes)
        if "async" in flags:
            harness += f"\n{_text(self._harness / 'doneprintHandle.js')}\nthis.$DONE = $DONE;"
        negative = found.groups() if (found := _NEGATIVE.search(front_matter)) else None
        if self._in_loop:
            text = f"for (const $once of [0]) {{{text}\n}}"
        # An explicit result shows that the end was reached, and keeps the last statement's value from being read.
        body = text if negative else f'{text}\n;return "{FINISHED}";'
        if "onlyStrict" not in flags:
            yield Case(body, harness, "async" in flags, negative)
        if "noStrict" not in flags and "raw" not in flags:
            yield Case(f'"use strict";{body}', harness, "async" in flags, negative)
