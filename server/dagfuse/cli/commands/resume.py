"""`dagfuse resume`."""

import contextlib
import sys
from typing import TYPE_CHECKING, BinaryIO, Literal

import click

from dagfuse.cli.opening import config_file, with_dagfuse
from dagfuse.cli.options import config_option, json_option, read_text
from dagfuse.cli.replies import asker, note_failure, report, yes_option
from dagfuse.errors import DagfuseError, NotFoundError

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse


@click.command()
@click.argument("trace_id")
@click.argument("file", type=click.File("rb"), required=False)
@click.option(
    "--leftover",
    type=click.Choice(["keep", "forget"]),
    help="For finished writes that FILE has not made again by its first new one. keep: they stand, and are taken "
    "over if it makes them later. forget: FILE does only the rest, and takes nothing over.",
)
@click.option("--fresh/--no-fresh", default=None, help="Make the reads since the last write again.")
@yes_option
@json_option
@config_option
def resume(
    trace_id: str,
    file: BinaryIO | None,
    leftover: Literal["keep", "forget"] | None,
    fresh: bool | None,
    yes: bool,
    as_json: bool,
    config_path: str | None,
) -> None:
    """Go on with a waiting, failed or interrupted run.

    Calls that finished are not sent again. FILE, or - for stdin, is a mended program that takes the run over.
    A run that began with another config file needs --config.
    Output and exit codes are those of `run`; 4 means that another process is still running it.
    """
    code = read_text(file) if file else None

    async def work(fuse: "Dagfuse") -> int:
        if config_path is None:
            await _refuse_other_config(fuse, trace_id)
        reply = await fuse.resume(
            trace_id, code, leftover=leftover, fresh=fresh, approve=asker(fuse, yes), on_cancelled=note_failure
        )
        return await report(fuse, reply, code, as_json=as_json)

    sys.exit(with_dagfuse(config_path, work))


async def _refuse_other_config(fuse: "Dagfuse", trace_id: str) -> None:
    """There, a server of the same name may be another server."""
    with contextlib.suppress(NotFoundError):  # the reply will say so
        began_with = await fuse.config_file_of(trace_id.strip().lower())
        if began_with not in (None, config_file()):
            raise DagfuseError(f"The run began with the config {began_with}. Name that, or another, with --config.")
