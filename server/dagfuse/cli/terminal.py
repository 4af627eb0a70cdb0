"""Asks the person at the terminal, also when stdin is taken by a program."""

import asyncio
import contextlib
import getpass
import sys
import threading
from typing import TextIO

import click

from dagfuse.cli.output import safe
from dagfuse.models.approval import Answer, Question

_PROMPT = "Approve? [y]es, [n]o, or [a]ll the rest of this run: "


def signed(how: str) -> str:
    """Who answered, and how, for the trace."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "unknown user"
    return f"{user}, {how}"


async def approve_all(_question: Question) -> Answer:
    return Answer(approve=True, rest_of_run=True, by=signed("with --yes"))


async def ask_on_terminal(question: Question) -> Answer | None:
    """None where nobody is there to see the question. Anything but a yes is a no."""
    if not sys.stderr.isatty():
        return None
    try:
        keyboard = open("CONIN$" if sys.platform == "win32" else "/dev/tty", errors="replace")  # noqa: SIM115, PTH123
    except OSError:
        return None
    click.echo(f"\n{safe(question.message)}\n{_PROMPT}", err=True, nl=False)
    word = (await _read_line(keyboard)).strip().lower()
    everything = word in ("a", "all")
    return Answer(approve=everything or word in ("y", "yes"), rest_of_run=everything, by=signed("at the terminal"))


async def _read_line(keyboard: TextIO) -> str:
    """In a daemon thread, since one of the loop's own would keep the process alive after Ctrl-C."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()

    def read() -> None:
        line = ""
        with keyboard, contextlib.suppress(OSError):
            line = keyboard.readline()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lines.put_nowait, line)

    threading.Thread(target=read, name="keyboard", daemon=True).start()
    return await lines.get()
