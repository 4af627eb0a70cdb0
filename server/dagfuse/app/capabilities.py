"""The saved programs, as a person manages them."""

import builtins

from dagfuse.compiler.saved import offered_parameters
from dagfuse.engine.capabilities.saving import CapabilitySaver
from dagfuse.models.capability import Capability
from dagfuse.store.capabilities import CapabilityStore


class Capabilities:
    def __init__(self, saved: CapabilityStore, saver: CapabilitySaver) -> None:
        self._saved = saved
        self._saver = saver

    async def list(
        self, search: str | None = None, limit: int | None = None, offset: int = 0
    ) -> builtins.list[Capability]:
        return await self._saved.list(search=search, limit=limit, offset=offset)

    async def get(self, name: str) -> Capability:
        found = await self._saved.require(name)
        return found.model_copy(update={"parameters": offered_parameters(found)})

    async def rename(self, name: str, new_name: str) -> Capability:
        """Refuses a name by which a program could not call it."""
        return await self._saver.namer.rename(name, new_name)

    async def add(self, capability: Capability) -> bool:
        """False if that program is saved already."""
        self._saver.verify(capability)
        return await self._saved.put(capability)

    async def delete(self, name: str) -> None:
        await self._saved.delete(name)

    async def unused(self) -> builtins.list[Capability]:
        """Those with no chosen name and no second success, that nothing calls."""
        return await self._saved.unused()

    async def delete_unused(self) -> int:
        return await self._saved.delete_unused()
