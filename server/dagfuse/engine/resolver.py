"""Finds what a name in a program stands for: an upstream's tool, or else a capability."""

import asyncio
import contextlib
from collections.abc import Sequence

from dagfuse.errors import RunError, StorageError
from dagfuse.models.capability import Capability
from dagfuse.store import Store
from dagfuse.upstream import Target, Upstreams

ToolPath = tuple[str, ...]
Resolution = Target | Capability | RunError


class Resolver:
    """One for each run."""

    def __init__(self, upstreams: Upstreams, store: Store) -> None:
        self._upstreams = upstreams
        self._store = store
        self._capabilities: dict[ToolPath, Capability] = {}
        self._failed_in_planning: dict[ToolPath, RunError] = {}

    async def resolve(self, path: ToolPath) -> Resolution:
        # Having waited for a silent server while planning, the first call need not wait for it again.
        if known := self._capabilities.get(path) or self._failed_in_planning.pop(path, None):
            return known
        # A name that starts with no server would wait for every server, in case one of them has it.
        names_a_server = self._upstreams.has_server(path[0])
        if not names_a_server and (capability := await self._find_capability(path)):
            return capability
        try:
            return await self._upstreams.resolve(path)
        except RunError as error:
            may_be_capability = names_a_server and error.kind == "unknown_tool"
            return (await self._find_capability(path) if may_be_capability else None) or error

    async def resolve_for_planning(self, paths: Sequence[ToolPath]) -> dict[ToolPath, Resolution]:
        connected = self._upstreams.names()
        if len(paths) < 2 or all(connected.get(path[0]) for path in paths):
            found = [await self.resolve(path) for path in paths]
        else:
            found = await asyncio.gather(*map(self.resolve, paths))
        resolutions = dict(zip(paths, found, strict=True))
        for path, one in resolutions.items():
            # A server that has answered may gain the tool before the call is made.
            if isinstance(one, RunError) and not (one.kind == "unknown_tool" and self._upstreams.has_server(path[0])):
                self._failed_in_planning[path] = one
        return resolutions

    async def _find_capability(self, path: ToolPath) -> Capability | None:
        if len(path) == 2 and path[1] != "raw":
            with contextlib.suppress(StorageError):
                if capability := await self._store.capabilities.get(":".join(path)):
                    self._capabilities[path] = capability
        return self._capabilities.get(path)
