"""Copies clients' servers into dagfuse's own config, which only ever gains entries."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagfuse.config import editing
from dagfuse.config.clients import belongs_to_a_client, table_for_new_servers
from dagfuse.config.document import Document, Table
from dagfuse.config.loader import ServerMistakes, config_from, read_server
from dagfuse.config.schema import SCHEMA_FILE
from dagfuse.config.sections import ServerConfig
from dagfuse.config.variables import input_variable, workspace_values
from dagfuse.errors import ConfigError

_INPUT = re.compile(r"\$\{input:([^{}]+)\}")


@dataclass(frozen=True)
class Offer:
    """One server of a client's file."""

    name: str
    left_out_because: str | None = None


class Import:
    """Collects entries, then writes them at once. Raises ConfigError if the config that is there has mistakes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._existing = Document.read(path) if path.exists() else None
        self._known = dict(config_from(self._existing).mcp_servers) if self._existing else {}
        self._entries: dict[str, Any] = {}

    def take(self, document: Document) -> Iterator[Offer]:
        newest = {name: (table, entry) for table in document.tables() for name, entry in table.entries.items()}
        for name, (table, entry) in newest.items():
            try:
                server = read_server(document, table, name, entry)
            except ServerMistakes as error:
                yield Offer(name, " ".join(error.args))
                continue
            if server is None:
                continue
            if name not in self._known and self._existing and belongs_to_a_client(self._path):
                yield Offer(name, f"dagfuse's config is a client's own {self._path.name}, which init does not add to")
            elif name not in self._known:
                self._known[name] = server
                self._entries[name] = _portable(entry, server, document, table)
                yield Offer(name)
            elif _target(server) == _target(self._known[name]):
                yield Offer(name, "it is already there")
            else:
                # Under another name it would escape the rules that were written for this one.
                yield Offer(name, "another server has that name. To have both, rename one and run init again")

    def save(self) -> Path | None:
        """Returns the backup, if a file had to be changed."""
        if self._existing is None:
            self._create()
        elif self._entries:
            return editing.add_to_file(self._path, table_for_new_servers(self._existing), self._entries)
        return None

    def _create(self) -> None:
        policy: dict[str, list[str]] = {"allow": [], "ask": [], "deny": []}
        schema = self._path.with_name("dagfuse.schema.json")
        content = {"$schema": f"./{schema.name}", "mcpServers": self._entries, "policy": policy}
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            schema.write_bytes(SCHEMA_FILE.read_bytes())
            editing.create_private(self._path, json.dumps(content, indent=2).encode() + b"\n")
        except OSError as error:
            raise ConfigError(f"{self._path} could not be written: {error.strerror}.") from None


def _target(server: ServerConfig) -> object:
    return server.command, server.args, server.url


def _portable(entry: Mapping[str, Any], server: ServerConfig, document: Document, table: Table) -> dict[str, Any]:
    """The entry with what depended on its file's place written out. Variables stay: they may hold secrets."""
    folder = table.project or document.folder
    places = workspace_values(table.project) if table.project else {}
    defaults = document.input_defaults(table)

    def answered(match: re.Match[str]) -> str:
        return f"${{{input_variable(match[1])}:-{defaults[match[1]]}}}" if match[1] in defaults else match[0]

    def pinned(value: Any) -> Any:
        if isinstance(value, list):
            return [pinned(item) for item in value]
        if isinstance(value, Mapping):
            return {key: pinned(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        for name, place in places.items():
            value = value.replace(f"${{{name}}}", place)
        return _INPUT.sub(answered, value)

    def absolute(path: Any) -> Any:
        is_relative = isinstance(path, str) and not path.startswith(("$", "~")) and "://" not in path
        return str(folder / path) if is_relative else path

    copy: dict[str, Any] = pinned(entry)
    copy |= {key: absolute(copy[key]) for key in ("cwd", "envFile") if copy.get(key)}
    if copy.get("roots"):
        copy["roots"] = [absolute(root) for root in copy["roots"]]
    if server.cwd and not copy.get("cwd"):
        copy["cwd"] = server.cwd
    if server.disabled:
        copy["disabled"] = True
    return copy
