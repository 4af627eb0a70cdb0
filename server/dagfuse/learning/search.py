"""Keeps a ranker in step with the catalogue, the capabilities and the model, and puts queries to it."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from dagfuse.config.sections import LearningConfig
from dagfuse.errors import StorageError
from dagfuse.learning.arrays import Floats
from dagfuse.learning.availability import Reach, Shelf
from dagfuse.learning.embedding.cache import embed
from dagfuse.learning.embedding.encoder import Encoder
from dagfuse.learning.embedding.lazy_encoder import LazyEncoder
from dagfuse.learning.ranking.capability_index import Saved
from dagfuse.learning.ranking.intent import Embedding, Intent, wording
from dagfuse.learning.ranking.ranker import Ranker
from dagfuse.learning.ranking.tool_index import ToolIndex, passages
from dagfuse.learning.ranking.tool_text import texts_of
from dagfuse.learning.ranking.words import words
from dagfuse.learning.store_cache import Recollection
from dagfuse.learning.training.examples import Reading
from dagfuse.models.capability import Capability
from dagfuse.store import Store
from dagfuse.store.learning import LearningStore
from dagfuse.upstream import Tool, Upstreams

T = TypeVar("T")

_MARKING_SECONDS = 2
_FEW_TEXTS = 4
"""So few are embedded sooner than they are looked up and stored."""


@dataclass(frozen=True)
class Matches:
    """Best first, and not yet cut to a limit."""

    tools: Sequence[Tool]
    capabilities: Sequence[Capability]
    path: list[str]
    note: str | None = None


@dataclass(frozen=True)
class _Ready:
    tools: list[Tool]
    index: ToolIndex
    capabilities: list[Capability]
    ranker: Ranker
    encoder: Encoder | None

    def answer(self, query: str, embedding: Embedding | None, note: str | None) -> Matches:
        ranking = self.ranker.rank(Reading.of(Intent.of(query, embedding), self.index))
        tools = [self.tools[place] for place in ranking.tools.tolist()]
        return Matches(tools, [self.capabilities[place] for place in ranking.capabilities.tolist()], ranking.path, note)


class _Latest(Generic[T]):
    """A cache of one value."""

    def __init__(self) -> None:
        self.value: T | None = None
        self._key: object = None

    def get(self, key: object) -> T | None:
        return self.value if key == self._key else None

    def put(self, key: object, value: T) -> T:
        self._key, self.value = key, value
        return value


class Search:
    def __init__(
        self,
        config: LearningConfig,
        upstreams: Upstreams,
        store: Store,
        learning: LearningStore,
        visible: Callable[[Tool], bool],
    ) -> None:
        self._upstreams = upstreams
        self._store = store
        self._learning = learning
        self._visible = visible
        self._encoder = LazyEncoder(config.model) if config.enabled else None
        self._known = Recollection(store, learning)
        self._vectors: dict[str, Floats] = {}
        self._building = asyncio.Lock()
        self._shelf = _Latest[Shelf]()
        self._ready = _Latest[_Ready]()

    async def close(self) -> None:
        await self._known.close()

    async def everything(self) -> Matches:
        """With no query: the most used first. It needs no embedding model."""
        await self._known.refresh()
        successes = await self._known.success_counts()
        async with self._building:
            offered = (await self._current_shelf()).offered[::-1]
        uses: dict[str, int] = {}
        for saved in offered:
            for tool_id in saved.tools_used:
                uses[tool_id] = uses.get(tool_id, 0) + successes.get(saved.hash, 0)
        tools = sorted(self._tools(), key=lambda tool: -uses.get(tool.id, 0))
        return Matches(tools, sorted(offered, key=lambda saved: -successes.get(saved.hash, 0)), [])

    async def find(self, query: str) -> Matches:
        if not self._upstreams.known_tools():
            return Matches([], [], [])
        (loaded, embedding), _ = await asyncio.gather(self._encode(query), self._known.refresh())
        encoder = None if isinstance(loaded, str) else loaded
        async with self._building:
            shelf = await self._current_shelf()
            key = (shelf, self._known.model_version, encoder)
            ready = self._ready.get(key) or await self._build(shelf, encoder)
            ready = self._ready.put(key, await self._extend(ready, shelf))
        if not ready.tools:
            return Matches([], [], [])
        note = None if encoder else f"Ranked by BM25 alone. {loaded}"
        return await asyncio.to_thread(ready.answer, query, embedding, note)

    async def _encode(self, query: str) -> tuple[Encoder, Embedding] | tuple[str, None]:
        """Or why there is no encoder."""
        loaded = await self._encoder.get() if self._encoder else "learning.enabled is false."
        if isinstance(loaded, str):
            return loaded, None
        return loaded, await asyncio.to_thread(loaded.encode, wording(query))

    def _tools(self) -> list[Tool]:
        return list(filter(self._visible, self._upstreams.known_tools().values()))

    async def _current_shelf(self) -> Shelf:
        key, capabilities = (self._upstreams.version, self._known.edition), self._known.capabilities
        shelf = self._shelf.get(key)
        if shelf and shelf.extend(capabilities[shelf.size :]):
            return shelf
        self._shelf = _Latest()
        servers = {status.name: status.status for status in self._upstreams.statuses()}
        reach = Reach(self._upstreams.known_tools(), servers, self._visible)
        shelf = await asyncio.to_thread(Shelf, capabilities, reach)
        # The marks are for people to see. What is offered does not depend on their being stored.
        with contextlib.suppress(StorageError, TimeoutError):
            async with asyncio.timeout(_MARKING_SECONDS):
                for code_hash, reason in shelf.marks.items():
                    await self._store.capabilities.mark_stale(code_hash, reason)
        return self._shelf.put(key, shelf)

    async def _build(self, shelf: Shelf, encoder: Encoder | None) -> _Ready:
        """With no capabilities yet."""
        tools, model, last = self._tools(), self._known.model, self._ready.value
        index = last.index if last and last.tools == tools and last.encoder is encoder else None
        texts = index.tools if index else await asyncio.to_thread(texts_of, tools)
        if encoder:
            own = await asyncio.to_thread(passages, texts)
            needed = await asyncio.to_thread(lambda: {*own, *(_wording(saved.intent) for saved in shelf.offered)})
            self._vectors = {text: vector for text, vector in self._vectors.items() if text in needed}
            await self._embed(own, encoder)
        index = index or await asyncio.to_thread(ToolIndex, texts, self._vectors if encoder else None)
        ranker = await asyncio.to_thread(Ranker, index, model if encoder else None, (), shelf.paths, shelf.withdrawn)
        return _Ready(tools, index, [], ranker, encoder)

    async def _extend(self, ready: _Ready, shelf: Shelf) -> _Ready:
        """With the capabilities that have come on offer since it was made."""
        added = shelf.offered[len(ready.capabilities) :]
        if not added:
            return ready
        if ready.encoder:
            await self._embed([_wording(saved.intent) for saved in added], ready.encoder)
        saved = (self._as_saved(one, embedded=ready.encoder is not None) for one in added)
        ranker = await asyncio.to_thread(lambda: ready.ranker.extended(list(saved), shelf.paths))
        return dataclasses.replace(ready, capabilities=ready.capabilities + added, ranker=ranker)

    async def _embed(self, texts: list[str], encoder: Encoder) -> None:
        missing = [text for text in texts if text not in self._vectors]
        store = self._learning if self._known.is_current and len(missing) > _FEW_TEXTS else None
        async for text, embedding in embed(missing, encoder.encode_all, store):
            self._vectors[text] = embedding.whole

    def _as_saved(self, saved: Capability, *, embedded: bool) -> Saved:
        name = "" if saved.action.startswith("exec_") else saved.name
        text = " ".join([_wording(saved.intent), name, *saved.tools_used, *(one.name for one in saved.parameters)])
        vector = self._vectors[_wording(saved.intent)] if embedded else np.zeros(0, np.float32)
        return Saved(tuple(saved.executed_path), _keywords(text), vector)


# Every new model means a new ranker, over texts that are otherwise the same.
_keywords = functools.lru_cache(20_000)(words)
_wording = functools.lru_cache(20_000)(wording)
