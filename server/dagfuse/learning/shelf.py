"""Which capabilities can be offered with the servers as they are now, and which have gone stale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dagfuse.learning.steps import Path, Steps
from dagfuse.models.capability import Capability
from dagfuse.models.discovery import ServerState
from dagfuse.upstream import Tool


@dataclass(frozen=True)
class Reach:
    tools: Mapping[str, Tool]
    servers: Mapping[str, ServerState]
    visible: Callable[[Tool], bool]

    def is_listed(self, tool_id: str) -> bool:
        """Whether its server has just said what it has, so that a tool's absence means something."""
        return self.servers.get(_server_of(tool_id)) == "connected"

    def permits(self, tool_id: str) -> bool:
        server = _server_of(tool_id)
        tool = self.tools.get(tool_id) or Tool(server, tool_id.removeprefix(f"{server}:"), "", {})
        return self.servers.get(server, "disabled") != "disabled" and self.visible(tool)


@dataclass
class Shelf:
    offered: list[Capability] = field(default_factory=list)
    paths: dict[str, Path] = field(default_factory=dict)
    """Of those on offer, by every name."""
    withdrawn: set[Path] = field(default_factory=set)
    """Paths that only stale or hidden capabilities have."""
    marks: dict[str, str | None] = field(default_factory=dict)
    """By hash, the staleness that differs from what is stored."""


def shelve(capabilities: Sequence[Capability], reach: Reach) -> Shelf:
    by_name = {name: saved for saved in capabilities for name in (saved.name, *saved.aliases)}
    steps = Steps(reach.tools, {name: tuple(saved.executed_path) for name, saved in by_name.items()})
    shelf = Shelf()
    for saved in capabilities:
        path = tuple(saved.executed_path)
        inside = steps.within(path)
        called = [by_name[step] for step in inside if steps.is_capability(step)]
        tools = list(dict.fromkeys([*steps.tools_of(path), *saved.tools_used]))
        tools = [tool for tool in tools if not steps.is_capability(tool)]
        # A caller that has succeeded since a schema changed has the later word on it.
        schemas = {tool: schema for one in (*called, saved) for tool, schema in one.tool_schemas.items()}
        stale = _staleness(saved, [tool for tool in tools if not steps.is_operation(tool)], schemas, reach)
        if stale != saved.stale:
            shelf.marks[saved.hash] = stale
        if stale is None and all(map(reach.permits, tools)):
            shelf.offered.append(saved)
            shelf.paths |= dict.fromkeys((saved.name, *saved.aliases), path)
        else:
            shelf.withdrawn.add(path)
    shelf.withdrawn.difference_update(shelf.paths.values())
    return shelf


def _staleness(saved: Capability, tools: Sequence[str], schemas: Mapping[str, str], reach: Reach) -> str | None:
    """Only a connected server can make a capability stale, and only all of its servers together can clear it."""
    for tool_id in filter(reach.is_listed, tools):
        tool = reach.tools.get(tool_id)
        if tool is None:
            return f"{tool_id} has gone"
        if schemas.get(tool_id, tool.fingerprint) != tool.fingerprint:
            return f"the input schema of {tool_id} has changed"
    return None if all(map(reach.is_listed, tools)) else saved.stale


def _server_of(tool_id: str) -> str:
    return tool_id.partition(":")[0]
