"""The advisory locks that say which process owns a run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import asyncpg

from dagfuse.errors import StorageError
from dagfuse.store.database import Database, is_outage
from dagfuse.store.outbox import Outbox
from dagfuse.store.traces.rows import run_lock_key

_SPARE_CONNECTIONS = 8
# Runs that end close together share one flush of the outbox.
_RELEASE_DELAY_S = 0.02


class RunLocks:
    """Each lock has a connection to itself. Opening one takes milliseconds, so they are used again."""

    def __init__(self, database: Database, outbox: Outbox) -> None:
        self._database = database
        self._outbox = outbox
        self._spare: list[asyncpg.Connection] = []
        self._releases: set[asyncio.Task[None]] = set()

    async def take(self, trace_id: str) -> asyncpg.Connection | None:
        """None if another holds it."""
        while True:
            is_new = not self._spare
            conn = await self._database.connect() if is_new else self._spare.pop()
            try:
                async with self.using(conn):
                    taken = await conn.fetchval("SELECT pg_try_advisory_lock($1)", run_lock_key(trace_id))
            except StorageError:
                if is_new:
                    raise
                continue  # it was opened before PostgreSQL restarted
            if taken:
                return conn
            self._keep(conn)
            return None

    @contextlib.asynccontextmanager
    async def using(self, conn: asyncpg.Connection) -> AsyncIterator[None]:
        """After any trouble the connection's state is unknown, so it is dropped, and its lock with it."""
        try:
            yield
        except BaseException as error:
            conn.terminate()
            if isinstance(error, Exception) and is_outage(error):
                raise StorageError(f"Lost PostgreSQL ({self._database.label}): {error}") from error
            raise

    async def release(self, conn: asyncpg.Connection) -> None:
        with contextlib.suppress(StorageError):
            async with self.using(conn):
                await conn.execute("SELECT pg_advisory_unlock_all()")
                self._keep(conn)

    def release_when_stored(self, conn: asyncpg.Connection) -> None:
        """Until its last trace is stored, a run without a lock would pass for an interrupted one."""

        async def release() -> None:
            await asyncio.sleep(_RELEASE_DELAY_S)
            with contextlib.suppress(StorageError):
                await self._outbox.flush()
            await self.release(conn)

        task = asyncio.create_task(release())
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)
        task.add_done_callback(lambda _: conn.terminate() if task.cancelled() else None)

    async def close(self) -> None:
        for task in self._releases:
            task.cancel()
        await asyncio.gather(*self._releases, return_exceptions=True)
        while self._spare:
            self._spare.pop().terminate()

    def _keep(self, conn: asyncpg.Connection) -> None:
        if len(self._spare) < _SPARE_CONNECTIONS:
            self._spare.append(conn)
        else:
            conn.terminate()
