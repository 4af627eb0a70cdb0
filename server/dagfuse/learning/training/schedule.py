"""When a server trains by itself."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from dagfuse.errors import DagfuseError

logger = logging.getLogger(__name__)


class Schedule:
    """Requests that come together are one training, and training takes a small share of the time however many come."""

    def __init__(
        self, train: Callable[[], Awaitable[object]], *, delay_seconds: float = 20, rest_factor: float = 20
    ) -> None:
        self._train = train
        self._delay_seconds = delay_seconds
        self._rest_factor = rest_factor
        self._wanted = asyncio.Event()

    def request(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        while True:
            await self._wanted.wait()
            await asyncio.sleep(self._delay_seconds)
            self._wanted.clear()
            began = time.monotonic()
            try:
                logger.debug("Training: %s", await self._train())
            except DagfuseError as error:
                logger.info("Training is put off until the next success. %s", error)
            except Exception:
                logger.exception("Training failed.")
            await asyncio.sleep(self._rest_factor * (time.monotonic() - began))
