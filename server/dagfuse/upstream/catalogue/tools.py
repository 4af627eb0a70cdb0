"""A server's tools, read from its listing one at a time, so that a bad one hides no others."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from dagfuse.config.sections import ServerConfig
from dagfuse.jsontext import Object, object_at
from dagfuse.surrogates import well_formed
from dagfuse.upstream.names import NameIndex, call_text
from dagfuse.upstream.schema.parameters import Parameters

logger = logging.getLogger(__name__)

Form = Literal["plain", "raw", "json"]
"""How a program wants a result: as it seems meant, untouched, or as data."""


@dataclass(frozen=True)
class Tool:
    server: str
    name: str
    description: str
    input_schema: Object
    output_schema: Object | None = None
    read_only_hint: bool = False
    reads_resource: bool = False
    """True of `readResource`, which is a request of the protocol and not one of the server's own tools."""
    says_it_writes: bool = False
    runs_as_task: bool = False

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        return f"{self.server}:{self.name}"

    @cached_property
    def call(self) -> str:
        return call_text(self.server, self.name)

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters([self.input_schema], self.input_schema)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.input_schema, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Target:
    tool: Tool
    form: Form = "plain"

    @property
    def raw(self) -> bool:
        return self.form == "raw"


class Listing:
    """What one server offered at one moment."""

    def __init__(self, server: str, config: ServerConfig, entries: Iterable[Any] = ()) -> None:
        by_name: dict[str, Tool] = {}
        for entry in entries:
            if isinstance(entry, dict) and isinstance(name := entry.get("name"), str) and name == well_formed(name):
                by_name.setdefault(name, _read_tool(server, entry, config))
            else:
                logger.warning("%s lists a tool that has no usable name: %.200r", server, entry)
        self.tools = list(by_name.values())
        self.index = NameIndex(by_name, prefix=server)
        self._resource_reader = NameIndex({"readResource": _resource_reader(server)})

    def find(self, name: str) -> list[Tool]:
        return self.index.find(name) or self._resource_reader.find(name)


def _read_tool(server: str, entry: Object, config: ServerConfig) -> Tool:
    description = entry.get("description") or entry.get("title")
    return Tool(
        server,
        entry["name"],
        well_formed(description) if isinstance(description, str) else "",
        object_at(entry, "inputSchema") or {"type": "object"},
        object_at(entry, "outputSchema") or None,
        says_it_writes=object_at(entry, "annotations").get("readOnlyHint") is False,
        read_only_hint=config.trust_hints and object_at(entry, "annotations").get("readOnlyHint") is True,
        runs_as_task=object_at(entry, "execution").get("taskSupport") == "required",
    )


def _resource_reader(server: str) -> Tool:
    schema = {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]}
    return Tool(server, "readResource", "Read a resource by its URI", schema, read_only_hint=True, reads_resource=True)
