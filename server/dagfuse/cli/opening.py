"""What the commands share. A `DagfuseError` that leaves any command is shown as one plain message, with exit code 1."""

import asyncio
import contextlib
import json
import re
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID

    from dagfuse.app import Dagfuse
    from dagfuse.config.sections import Config
    from dagfuse.models.approval import Asker

T = TypeVar("T")
OnProgress = Callable[[str, int, int | None], None]

config_option = click.option(
    "--config",
    "config_path",
    metavar="FILE",
    help="The config file. Default: DAGFUSE_CONFIG, else config.json in DAGFUSE_HOME.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output_option = click.option(
    "--output",
    "-o",
    type=click.File("w", encoding="utf-8", lazy=True),
    default="-",
    metavar="FILE",
    help="Where to write. Default: stdout.",
)
strategy_option = click.option(
    "--strategy",
    type=click.Choice(["aggressive", "conservative", "none"]),
    help="How far operations are fused. Default: optimization.strategy.",
)

_MAX_FILE_BYTES = 256 * 2**20
_PIPE_COLUMNS = 140
# Control characters but tab and newline, the marks that reorder or break a line, and lone surrogates.
_INTERPRETED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class ListOrShow(click.Group):
    """A group that means `list` when it is given no word, and `show` when its first word is no subcommand."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (param for command in self.commands.values() for param in command.params)
        valued = {name for o in options if isinstance(o, click.Option) and not o.is_flag for name in o.opts}
        words = (i for i, arg in enumerate(args) if not arg.startswith("-") and (not i or args[i - 1] not in valued))
        first = next(words, None)
        if first is None:
            return super().parse_args(ctx, args if {*args} & {*ctx.help_option_names} else ["list", *args])
        if args[first] in self.commands:
            return super().parse_args(ctx, [args[first], *args[:first], *args[first + 1 :]])
        return super().parse_args(ctx, ["show", *args])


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


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Runs a command's coroutine. SIGTERM unwinds it as Ctrl-C does, so that its child processes are ended."""

    async def until_terminated() -> T:
        task = asyncio.current_task()
        assert task is not None
        with contextlib.suppress(NotImplementedError, RuntimeError):  # Windows, or not the main thread
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await work

    try:
        return asyncio.run(until_terminated())
    except asyncio.CancelledError:
        raise click.exceptions.Exit(128 + signal.SIGTERM) from None


@contextlib.contextmanager
def progress_bar(*, in_bytes: bool = False) -> Iterator[OnProgress]:
    """Gives `report(label, done, total)`, which draws one bar a label on stderr. Nothing shows until it is called.

    With `in_bytes` it is a download, and the label names what is fetched.
    """
    bars = _Bars(in_bytes)
    try:
        yield bars.report
    finally:
        bars.close()


class _Bars:
    def __init__(self, in_bytes: bool) -> None:
        self._in_bytes = in_bytes
        self._progress: Progress | None = None
        self._tasks: dict[str, TaskID] = {}
        self._announced: set[str] = set()

    def report(self, label: str, done: int, total: int | None) -> None:
        if done == total and label not in self._tasks:
            return
        title = safe(f"Downloading {label}" if self._in_bytes else label)
        if not sys.stderr.isatty():
            if label not in self._announced:
                self._announced.add(label)
                click.echo(f"{title}...", err=True)
            return
        progress = self._progress or self._open()
        if label not in self._tasks:
            self._tasks[label] = progress.add_task(title, total=total)
        progress.update(self._tasks[label], completed=done, total=total)
        # A live display would draw over whatever the command prints next.
        if progress.finished:
            self.close()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
        self._progress = None
        self._tasks.clear()

    def _open(self) -> "Progress":
        from rich import progress

        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn() if self._in_bytes else progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._progress.start()
        return self._progress


def given_config() -> str | None:
    """The running command's --config."""
    given: str | None = click.get_current_context().params.get("config_path")
    return given


def config_file() -> Path:
    from dagfuse.config import config_path

    return config_path(given_config()).resolve()


def load(config_path: str | None, *, log_level: str = "warning") -> "Config":
    """Reads the config, and starts logging as it asks."""
    from dagfuse.cli.logs import start_logging
    from dagfuse.config import load_config

    config = load_config(config_path)
    start_logging(log_level, debug_mode=config.tracing.debug_mode)
    return config


@contextlib.asynccontextmanager
async def opened(config: "Config", *, approve: "Asker | None" = None) -> AsyncIterator["Dagfuse"]:
    """`dagfuse.open`, with a progress bar for a first download."""
    import dagfuse

    with progress_bar(in_bytes=True) as on_download:
        async with dagfuse.open(config, approve=approve, on_download=on_download, read_from=config_file()) as fuse:
            yield fuse


def with_dagfuse(config_path: str | None, work: Callable[["Dagfuse"], Awaitable[T]]) -> T:
    """Opens dagfuse, does one piece of work with it, and closes it."""

    async def opened_work(config: "Config") -> T:
        async with opened(config) as fuse:
            return await work(fuse)

    return run_async(opened_work(load(config_path)))


def read_text(file: BinaryIO) -> str:
    """A file or stdin, in whatever encoding it was saved."""
    from dagfuse.textfile import decode_text

    data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise click.ClickException(f"The input is larger than {_MAX_FILE_BYTES >> 20} MB.")
    return decode_text(data)
