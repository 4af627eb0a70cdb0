"""The same measures as ranking.py, through the whole product: `execute` each training row, `learn`, then `discover`.

uv run python benchmarks/ranking_live.py FOLDER [--bare]
"""

import asyncio
import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import click
import ranking_server
from ranking_data import TOP, DataSet, Tally, bare_option, folder_argument, read_data, split_option

import dagfuse
from dagfuse.app import Dagfuse
from dagfuse.store import PrivateCluster
from dagfuse.upstream import call_text


@contextlib.asynccontextmanager
async def in_front_of(tools: Mapping[str, dict[str, Any]]) -> AsyncIterator[Dagfuse]:
    """A dagfuse with a database of its own, and a server for each server in the tools' ids."""
    by_server = defaultdict(list)
    for tool_id, tool in tools.items():
        # The programs pass no arguments.
        by_server[tool_id.partition(":")[0]].append(tool | {"inputSchema": tool["inputSchema"] | {"required": []}})
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DAGFUSE_HOME"] = folder
        os.environ.pop("DAGFUSE_DATABASE_URL", None)
        servers = {
            name: ranking_server.entry(listed, Path(folder, f"tools{number}.json"))
            for number, (name, listed) in enumerate(by_server.items())
        }
        try:
            async with dagfuse.open({"mcpServers": servers, "policy": {"allow": ["*"]}}) as fuse:
                yield fuse
        finally:
            await PrivateCluster(Path(folder)).stop()


def program(path: tuple[str, ...]) -> str:
    return "\n".join(f"await {call_text(*tool.split(':', 1))}({{}});" for tool in path)


async def judge(fuse: Dagfuse, data: DataSet, stage: str, seen: set[str]) -> None:
    tally = Tally()
    for example in data.test:
        found = await fuse.discover(example.text, limit=TOP)
        if found.note:
            raise click.ClickException(found.note)
        tally.add(example, [tool.id for tool in found.tools], found.suggested_path, seen)
    click.echo(f"| {' | '.join([stage, *tally.means()])} |")


async def measure(data: DataSet) -> None:
    async with in_front_of(data.tools) as fuse:
        click.echo("| stage | Recall@5 | path F1 | unseen tools |\n|---|---|---|---|")
        await judge(fuse, data, "no traces", set())
        if not data.train:
            return
        for example in data.train:
            reply = await fuse.execute(program(example.path), intent=example.text)
            if reply.error:
                raise click.ClickException(reply.error.message)
        report = await fuse.learn()
        await judge(fuse, data, "after `learn`", {tool for example in data.train for tool in example.path})
        click.echo(report.camel())


@click.command(help=__doc__)
@folder_argument
@split_option
@bare_option
def main(folder: Path, split: str, bare: bool) -> None:
    asyncio.run(measure(read_data(folder, split, bare=bare)))


if __name__ == "__main__":
    main()
