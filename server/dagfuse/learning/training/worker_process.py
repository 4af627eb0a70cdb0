"""Runs the trainer as a child process, so that its time and its memory are never the server's."""

import asyncio
import contextlib
import json
import os
import sys

import anyio
import psutil

from dagfuse.errors import DagfuseError
from dagfuse.learning.report import LearnReport, OnProgress
from dagfuse.process_group import in_process_group
from dagfuse.store import Database

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


async def train_in_child(
    database: Database, model: str, on_progress: OnProgress | None, *, in_background: bool
) -> LearnReport:
    """The order goes by stdin, since the URL may hold a password. The child ends when that pipe closes."""
    order = {"home": str(database.home), "url": database.url, "model": model}
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "dagfuse.learning.training.worker"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | _ONE_THREAD,
        # Ctrl-C is the parent's to handle. In a session of its own, Linux would ignore its niceness.
        **in_process_group(0),
    )
    assert child.stdin and child.stdout
    try:
        if in_background:
            with contextlib.suppress(psutil.Error):
                psutil.Process(child.pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        child.stdin.write(json.dumps(order).encode() + b"\n")
        async for line in child.stdout:
            match json.loads(line):
                case {"progress": [label, done, total]} if on_progress:
                    on_progress(label, done, total)
                case {"error": message}:
                    raise DagfuseError(message)
                case {"report": report}:
                    return LearnReport.model_validate(report)
        raise DagfuseError(f"The trainer ended unfinished, with code {await child.wait()}. The ranking is as it was.")
    finally:
        child.stdin.close()
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        with anyio.CancelScope(shield=True):
            await child.wait()
