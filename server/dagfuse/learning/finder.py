"""`discover` and `learn`, as the application sees them."""

import asyncio
import importlib
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup

from dagfuse.config.sections import Config
from dagfuse.errors import DagfuseError
from dagfuse.learning.presentation import found_capability, found_tool, in_turns
from dagfuse.learning.ranking.tool_text import texts_of
from dagfuse.learning.report import LearnReport, OnProgress
from dagfuse.learning.selection import without_near_copies
from dagfuse.learning.training.schedule import Schedule
from dagfuse.learning.training.worker_process import train_in_child
from dagfuse.models.discovery import Discovery
from dagfuse.store import Store
from dagfuse.store.learning import LearningStore
from dagfuse.upstream import Tool, Upstreams
from dagfuse.upstream.schema.shapes import Shape

if TYPE_CHECKING:
    from dagfuse.learning.search import Search

_RANKED_TOOLS = 8
_LISTED_TOOLS = 25
_MOST_CAPABILITIES = 5


class Finder:
    """Its background work runs in `tasks`, and ends when they are cancelled."""

    def __init__(
        self,
        config: Config,
        upstreams: Upstreams,
        store: Store,
        tasks: TaskGroup,
        *,
        visible: Callable[[Tool], bool],
        read_only: Callable[[Tool], bool],
        shape: Callable[[str], Shape | None],
    ) -> None:
        self._config = config.learning
        self._upstreams = upstreams
        self._store = store
        self._learning = LearningStore(store.database, config.learning.model)
        self._visible = visible
        self._read_only = read_only
        self._shape = shape
        self._schedule = Schedule(self._train)
        self._search: Search | None = None
        self._tasks = tasks
        tasks.start_soon(self._schedule.run)

    async def discover(self, query: str | None, server: str | None, limit: int | None) -> Discovery:
        """Raises RunError if `server` names none."""
        if limit is not None and limit < 1:
            raise DagfuseError(f"limit must be at least 1, not {limit}.")
        query, server = (query or "").strip(), server or None
        search, catalogue = await asyncio.gather(self._open_search(), self._upstreams.catalogue(server))
        found = await (search.find(query) if query else search.everything())
        tools, capabilities, path = found.tools, found.capabilities, found.path
        if server:
            own = {tool.id for tool in catalogue}
            tools = [tool for tool in tools if tool.id in own]
            capabilities = [saved for saved in capabilities if not own.isdisjoint(saved.tools_used)]
            path = [] if own.isdisjoint(path) else path
        limit = limit or (_RANKED_TOOLS if query else _LISTED_TOOLS)
        note = found.note
        if not query and len(tools) > limit:
            tools = in_turns(tools)
            note = f"{limit} of {len(tools)} tools. Give a query, a server or a higher limit for others."
        return Discovery(
            tools=[
                found_tool(tool, self._shape(tool.id), self._read_only(tool), whole=tool in found.asked_for)
                for tool in tools[:limit]
            ],
            capabilities=list(
                map(found_capability, islice(without_near_copies(capabilities), min(limit, _MOST_CAPABILITIES)))
            ),
            suggested_path=path,
            servers=self._upstreams.statuses(),
            note=note,
        )

    async def learn(self, on_progress: OnProgress | None = None) -> LearnReport:
        """Trains now, after any training that is under way elsewhere."""
        if not self._config.enabled:
            raise DagfuseError("There is nothing to train while learning.enabled is false.")
        await self._upstreams.catalogue()
        return await self._train(on_progress, in_background=False)

    def note_success(self) -> None:
        if self._config.enabled:
            self._schedule.request()

    async def _open_search(self) -> "Search":
        if self._search is None:
            # numpy takes long enough to import that a run under way would feel it.
            module = await asyncio.to_thread(importlib.import_module, "dagfuse.learning.search")
            parts = (self._config, self._upstreams, self._store, self._learning, self._tasks, self._visible)
            self._search = self._search or module.Search(*parts)
            self.note_success()  # for the traces of processes that ended before they could train
        return self._search

    async def _train(self, on_progress: OnProgress | None = None, *, in_background: bool = True) -> LearnReport:
        await self._store.outbox.flush()
        servers = {status.name for status in self._upstreams.statuses() if status.status in ("connected", "idle")}
        tools = [tool for tool in self._upstreams.known_tools().values() if tool.server in servers]
        texts = await asyncio.to_thread(texts_of, tools)
        await self._learning.put_tools(servers, [(t.id, t.server, t.description, t.parameters) for t in texts])
        return await train_in_child(self._store.database, self._config.model, on_progress, in_background=in_background)
