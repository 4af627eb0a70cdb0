"""Runs a test262 case as a function body in a Deno process of its own, with none of dagfuse's code."""

import asyncio
import hashlib
import json
import os
from asyncio.subprocess import DEVNULL, PIPE
from importlib.metadata import version
from pathlib import Path

from deno import find_deno_bin
from test262_cases import Case, Outcome

# The outcome is written as the process ends, since a rejection that nothing handles may come after the result.
_DRIVER = """
import vm from "node:vm";
const { stringify } = JSON, { log } = console, text = String;
const outcome = { __proto__: null };
const fail = (phase, error) => {
  outcome.phase ??= phase;
  outcome.error ??= "undescribable";
  try { outcome.error = text(error); } catch {}
};
addEventListener("unhandledrejection", (event) => (event.preventDefault(), fail("runtime", event.reason)));
addEventListener("unload", () => log(stringify(outcome)));
let script;
try { script = new vm.Script(SOURCE); } catch (error) { fail("parse", error); }
(async () => {
  try { outcome.result = await script?.runInThisContext()(); } catch (error) { fail("runtime", error); }
})();
"""
_COMMAND = ("run", "--quiet", "--no-config", "--ext=js", "--v8-flags=--disallow-code-generation-from-strings", "-")


class PlainDeno:
    """A process takes far longer than a test, so what each printed is kept in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def run(self, case: Case) -> Outcome:
        source = case.with_harness(f"async function () {{{case.body}\n}}")
        script = _DRIVER.replace("SOURCE", json.dumps(source)).encode()
        kept = self._folder / hashlib.sha256(version("deno").encode() + script).hexdigest()
        if not kept.exists():
            kept.write_bytes(await _printed_by(script))
        *logs, last = kept.read_text(encoding="utf-8").splitlines() or [""]
        if not last.startswith("{"):
            return Outcome(logs, phase="runtime", error="Deno stopped without an outcome")
        return Outcome(logs, **json.loads(last))


async def _printed_by(script: bytes) -> bytes:
    environment = os.environ | {"NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"}
    process = await asyncio.create_subprocess_exec(
        find_deno_bin(), *_COMMAND, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment
    )
    printed, _ = await process.communicate(script)
    return printed
