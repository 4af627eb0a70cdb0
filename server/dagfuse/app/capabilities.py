"""The saved programs, as a person manages them."""

import builtins
from collections.abc import Callable
from contextlib import suppress

from dagfuse.errors import DagfuseError, NotFoundError, RunError
from dagfuse.models.capability import Capability
from dagfuse.store.capabilities import CapabilityStore
from dagfuse.upstream import Upstreams


class Capabilities:
    def __init__(self, saved: CapabilityStore, upstreams: Upstreams, verify: Callable[[Capability], None]) -> None:
        self._saved = saved
        self._upstreams = upstreams
        self._verify = verify

    async def list(
        self, search: str | None = None, limit: int | None = None, offset: int = 0
    ) -> builtins.list[Capability]:
        return await self._saved.list(search=search, limit=limit, offset=offset)

    async def get(self, name: str) -> Capability:
        if found := await self._saved.get(name):
            return found
        raise NotFoundError(f"No capability is called {name}. `dagfuse capabilities` lists them.")

    async def rename(self, name: str, new_name: str) -> Capability:
        """Refuses a name that a program would take for a tool's."""
        saved = await self._saved.get(name)
        path = new_name.split(":") if ":" in new_name or saved is None else [saved.namespace, new_name]
        if len(path) == 2 and self._upstreams.has_server(path[0]):
            with suppress(RunError):
                tool = (await self._upstreams.resolve(path)).tool
                raise DagfuseError(f"mcp.{'.'.join(path)} calls the tool {tool.id}. Choose another name.")
        return await self._saved.rename(name, new_name)

    async def add(self, capability: Capability) -> bool:
        """False if that program is saved already."""
        self._verify(capability)
        return await self._saved.put(capability)

    async def delete(self, name: str) -> None:
        await self._saved.delete(name)
