"""Every configured server, as one catalogue."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from dagfuse.config.sections import LimitsConfig, ServerConfig
from dagfuse.errors import RunError
from dagfuse.jsontext import Object
from dagfuse.models.discovery import ServerStatus
from dagfuse.tasks import background_tasks
from dagfuse.upstream.catalogue.paths import as_typed, choose_target, names_a_server, unknown_tool
from dagfuse.upstream.catalogue.tools import Target, Tool
from dagfuse.upstream.connection import Connection, Waits
from dagfuse.upstream.names import NameIndex, find_closest, nearest
from dagfuse.upstream.results import ToolAnswer
from dagfuse.upstream.transport.peer import OnProgress


class _Snapshot:
    """Views of the catalogue, each the same object until something changes."""

    def __init__(self, connections: Mapping[str, Connection]) -> None:
        self._connections = connections

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.id: tool for connection in self._connections.values() for tool in connection.listing.tools}

    @cached_property
    def names(self) -> dict[str, list[str]]:
        return {
            name: [tool.name for tool in connection.listing.tools]
            for name, connection in self._connections.items()
            if connection.status.status != "disabled"
        }


class Upstreams:
    def __init__(
        self, servers: Mapping[str, ServerConfig], limits: LimitsConfig, home: Path, waits: Waits | None = None
    ) -> None:
        self.version = 0
        """Changes whenever a catalogue or a server's state does."""
        self._waits = waits or Waits()
        self._configs, self._limits, self._home = servers, limits, home
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        tasks = await self._exits.enter_async_context(background_tasks())
        self._connections = {
            name: Connection(
                name, config, self._limits.tool_result_mb, self._home, self._waits, tasks, self._note_change
            )
            for name, config in self._configs.items()
        }
        for connection in self._connections.values():
            self._exits.callback(connection.close)
        self._servers = NameIndex(self._connections)
        self._snapshot = _Snapshot(self._connections)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    def connect_all(self) -> None:
        for connection in self._connections.values():
            connection.start()

    def has_server(self, name: str) -> bool:
        return bool(self._servers.find(name))

    def known_tools(self) -> Mapping[str, Tool]:
        return self._snapshot.tools

    def names(self) -> Mapping[str, Sequence[str]]:
        return self._snapshot.names

    def statuses(self) -> list[ServerStatus]:
        return [connection.status for connection in self._connections.values()]

    async def catalogue(self, server: str | None = None) -> list[Tool]:
        """A server that is down adds nothing new: `statuses` says why. Raises RunError if `server` names none."""
        if server is not None:
            connection = self._one_server(server)
            await connection.settle(self._waits.needed)
            return list(connection.listing.tools)
        self.connect_all()
        for connection in self._connections.values():
            await connection.settle(self._waits.survey if connection.is_first_attempt else self._waits.recheck)
        return list(self.known_tools().values())

    async def resolve(self, path: Sequence[str]) -> Target:
        """The tool that `mcp.<path>` means. Raises RunError."""
        if not path:
            raise RunError("unknown_tool", "mcp is not a function. Call a tool, as in mcp.server.tool({...}).")
        if len(path) > 1 and self.has_server(path[0]):
            return await self._resolve_in(self._one_server(path[0]), path)
        return await self._resolve_short(path)

    async def call(self, target: Target, args: Object, on_progress: OnProgress | None = None) -> ToolAnswer:
        """Sends the call at most once. Every failure is an answer; only cancellation is raised, and passed on."""
        return await self._connections[target.tool.server].call(target, args, on_progress)

    async def _resolve_in(self, connection: Connection, path: Sequence[str]) -> Target:
        if not connection.is_settled:
            await connection.settle(self._waits.needed)
        if not connection.is_up:
            raise RunError("tool", connection.why_down(), tool=f"{connection.name}:{'.'.join(path[1:])}")
        target = choose_target(connection.listing.find, path, skip=1)
        if target is None and not names_a_server(path):  # mcp.fetch.raw, where the server fetch has a tool fetch
            return await self._resolve_short(path)
        if target is None:
            await connection.doubt_listing()
            target = choose_target(connection.listing.find, path, skip=1)
        if target is None:
            raise unknown_tool(path, path[1:], connection.listing.tools, f" {connection.name} has no tools.")
        return target

    async def _resolve_short(self, path: Sequence[str]) -> Target:
        # Which server has the name cannot be told until each has listed its tools.
        self.connect_all()
        for connection in self._connections.values():
            if connection.is_first_attempt or (connection.is_up and not connection.is_settled):
                await connection.settle(self._waits.survey if names_a_server(path) else self._waits.needed)
        indexes = [connection.listing.index for connection in self._connections.values()]
        target = choose_target(lambda name: find_closest(indexes, name), path)
        if target is None:
            raise self._unknown_anywhere(path)
        if starting := [connection for connection in self._connections.values() if connection.is_first_attempt]:
            advice = f"{as_typed(path)} could also be one of its tools, so write {target.tool.call}."
            raise RunError("unknown_tool", f"The server {starting[0].name} is still starting. {advice}")
        return target

    def _one_server(self, name: str) -> Connection:
        found = self._servers.find(name)
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(connection.name for connection in found)
            raise RunError("unknown_tool", f"The server name {name} is ambiguous. Write one of these exactly: {names}.")
        raise RunError("unknown_tool", f"There is no server {name:.200}. {self._server_list(name)}")

    def _server_list(self, wanted: str) -> str:
        if not self._connections:
            return "No MCP servers are configured: `dagfuse init` imports them from a client."
        return f"Nearest servers: {', '.join(nearest(wanted, ((name, name) for name in self._connections)))}."

    def _unknown_anywhere(self, path: Sequence[str]) -> RunError:
        error = unknown_tool(path, path[1:] if names_a_server(path) else path, list(self.known_tools().values()))
        notes = [error.message]
        if names_a_server(path) or not self._connections:
            notes.append(self._server_list(path[0]))
        if down := [status.name for status in self.statuses() if status.status not in ("connected", "disabled")]:
            notes.append(f"Not connected, so not searched: {', '.join(down)}.")
        return RunError("unknown_tool", " ".join(notes))

    def _note_change(self) -> None:
        self.version += 1
        self._snapshot = _Snapshot(self._connections)
