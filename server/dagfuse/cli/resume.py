"""`dagfuse resume`."""

import sys
from typing import TYPE_CHECKING, BinaryIO

import click

from dagfuse.cli.common import config_option, json_option, read_text, with_dagfuse
from dagfuse.cli.replies import asker, report, yes_option

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse


@click.command()
@click.argument("trace_id")
@click.argument("file", type=click.File("rb"), required=False)
@yes_option
@json_option
@config_option
def resume(trace_id: str, file: BinaryIO | None, yes: bool, as_json: bool, config_path: str | None) -> None:
    """Go on with a waiting, failed or interrupted run.

    Calls that finished are not sent again. FILE, or - for stdin, is a mended program that takes the run over.
    Output and exit codes are those of `run`; 4 means that another process is still running it.
    """
    code = read_text(file) if file else None

    async def work(fuse: "Dagfuse") -> int:
        return await report(fuse, await fuse.resume(trace_id, code, approve=asker(yes)), code, as_json=as_json)

    sys.exit(with_dagfuse(config_path, work))
