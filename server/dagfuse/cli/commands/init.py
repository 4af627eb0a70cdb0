"""`dagfuse init`."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dagfuse.cli.opening import load, run_async
from dagfuse.cli.options import config_option
from dagfuse.cli.output import json_text, safe
from dagfuse.errors import ConfigError

if TYPE_CHECKING:
    from dagfuse.config import Config
    from dagfuse.config.document import Document
    from dagfuse.config.importing import Import


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--connect", is_flag=True, help="Also add dagfuse's entry to each client's file, after backing it up.")
@click.option("--no-check", is_flag=True, help="Do not start the servers to list the tools that will run unasked.")
@config_option
def init(files: tuple[Path, ...], connect: bool, no_check: bool, config_path: str | None) -> None:
    """Import your MCP clients' servers, and print the entry that connects a client to dagfuse.

    Reads FILES, or else your user-wide files of Claude Desktop, Claude Code, Cursor and VS Code. What is already in
    dagfuse's config stays as it is, so it is safe to run again. Tools that a client denies or switches off stay so.
    """
    from dagfuse import config
    from dagfuse.config.importing import Import

    path = config.config_path(config_path)
    imported = Import(path)
    documents = [_take(imported, file.absolute()) for file in files] if files else _take_what_is_found(imported)
    backup = imported.save()
    _say(f"\ndagfuse's config is {path}" + (f" (backup: {backup.name})" if backup else ""))

    settings = load(str(path))
    if settings.mcp_servers and not no_check:
        from dagfuse.cli.survey import survey_upstreams

        _say("Starting its servers...\n")
        run_async(survey_upstreams(settings)).show()

    _propose_lazy(settings)
    entry = _own_entry(path)
    if connect and documents:
        _say("")
        for document in documents:
            _connect(document, entry)
    else:
        _say('\nAdd this to your client\'s "mcpServers" (in VS Code, "servers"), or run init with --connect:\n')
        click.echo(json_text({"dagfuse": entry}))
    _say("\nThen restart the client. Switch off the imported servers there, or it can still call them directly.")
    if any(part.startswith("archive-v") for part in Path(sys.prefix).parts):
        _say("This copy of dagfuse is in uv's cache, which gets cleaned. Install it with `uv tool install` first.")


def _take_what_is_found(imported: "Import") -> list["Document"]:
    from dagfuse.config.clients import project_files, users_files

    documents = []
    files = users_files()
    for file in files:
        try:
            documents.append(_take(imported, file.path, f"{file.client}: "))
        except ConfigError as error:
            _say(f"{file.client} was left out. {error}")
    if not files:
        _say("Found no file of Claude Desktop, Claude Code, Cursor or VS Code. To name one: dagfuse init FILE")
    for path in project_files():
        _say(f"This folder has {path}. If you trust it, import it with: dagfuse init {shlex.quote(str(path))}")
    # Having VS Code's settings says nothing about using it as a client.
    return [each for each in documents if each.path.name != "settings.json" or any(each.tables())]


def _take(imported: "Import", path: Path, label: str = "") -> "Document":
    from dagfuse.config.document import Document

    document = Document.read(path)
    outcomes = list(imported.take(document))
    _say(f"{label}{path}" + ("" if outcomes else " has no servers to import"))
    for outcome in outcomes:
        _say(f"  {outcome}")
    for project in document.other_projects():
        _say(f"  for the servers of {project}, run init in that folder")
    return document


def _propose_lazy(settings: "Config") -> None:
    servers = settings.mcp_servers.items()
    if eager := [name for name, server in servers if server.command and not (server.lazy or server.disabled)]:
        _say(f"\nEach client's copy of dagfuse will start {', '.join(eager)}.")
        _say('To start one only when a program needs it, give it "lazy": true.')


def _own_entry(config_path: Path) -> dict[str, Any]:
    """With full paths, since a desktop client has neither your PATH nor your variables. VS Code requires the type."""
    from dagfuse.resources import home

    script = shutil.which("dagfuse", path=sysconfig.get_path("scripts"))
    command, *args = [script] if script else [sys.executable, "-m", "dagfuse"]
    entry: dict[str, Any] = {
        "type": "stdio",
        "command": command,
        "args": [*args, "serve", "--config", str(config_path)],
    }
    if os.environ.get("DAGFUSE_HOME"):
        entry["env"] = {"DAGFUSE_HOME": str(home())}
    return entry


def _connect(document: "Document", entry: dict[str, Any]) -> None:
    from dagfuse.config.clients import lists_dagfuse, table_for_new_servers
    from dagfuse.config.editing import add_to_file

    if lists_dagfuse(document):
        _say(f"{document.path} already lists dagfuse")
    else:
        backup = add_to_file(document.path, {table_for_new_servers(document): {"dagfuse": entry}})
        _say(f"Added dagfuse to {document.path} (backup: {backup.name})")


def _say(text: str) -> None:
    click.echo(safe(text))
