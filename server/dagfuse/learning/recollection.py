"""This process's copy of the capabilities and of the model in service. It outlasts a database outage."""

import asyncio
import logging
import time

from dagfuse.errors import StorageError
from dagfuse.learning.model import Model
from dagfuse.models.capability import Capability
from dagfuse.store import Store
from dagfuse.store.learning import LearningStore

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 4


class Recollection:
    def __init__(self, store: Store, learning: LearningStore) -> None:
        self.capabilities: list[Capability] = []
        self.revision: int | None = None
        self.model: Model | None = None
        self.model_version = 0
        self.is_current = False
        self._store = store
        self._learning = learning
        self._reading: asyncio.Task[None] | None = None
        self._deadline = 0.0

    async def refresh(self) -> None:
        """A database that is slow, or still being installed, holds up only those who ask in its first seconds."""
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
            self._deadline = time.monotonic() + _PATIENCE_SECONDS
        reading = self._reading
        await asyncio.wait([reading], timeout=max(self._deadline - time.monotonic(), 0))
        if reading.done():
            reading.result()
        else:
            self.is_current = False

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

    async def _read(self) -> None:
        try:
            revision = await self._store.capabilities.revision()
            if revision != self.revision:
                self.capabilities, self.revision = await self._store.capabilities.list(), revision
            stored = await self._learning.model(newer_than=self.model_version)
        except StorageError as error:
            logger.info("discover goes on with what it last read. %s", error)
            self.is_current = False
            return
        if stored:
            self.model = await asyncio.to_thread(Model.read, stored.weights) or self.model
            self.model_version = stored.version
        self.is_current = True
