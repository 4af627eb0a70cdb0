"""`dagfuse db`."""

import os

import click

from dagfuse.cli.common import config_option, load, progress_bar, run_async
from dagfuse.resources import home


@click.group()
def db() -> None:
    """The private PostgreSQL, which dagfuse runs when DAGFUSE_DATABASE_URL is not set."""


@db.command()
@config_option
def url(config_path: str | None) -> None:
    """Print the database's URL, starting the private one if that is the one in use."""
    from dagfuse.store import PrivateCluster

    load(config_path)
    with progress_bar(in_bytes=True) as on_download:
        found = os.environ.get("DAGFUSE_DATABASE_URL") or run_async(PrivateCluster(home()).start(on_download))
    click.echo(found)


@db.command()
@config_option
def stop(config_path: str | None) -> None:
    """Stop the private database. It starts again when it is next needed."""
    from dagfuse.store import PrivateCluster

    load(config_path)
    run_async(PrivateCluster(home()).stop())
