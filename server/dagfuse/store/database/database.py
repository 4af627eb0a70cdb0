"""A few connections to a migrated database, with every kind of outage turned into a StorageError."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, Self, cast

import asyncpg

from dagfuse.errors import StorageError
from dagfuse.store.batcher import CLOSED, SilenceError
from dagfuse.store.cluster import OnDownload
from dagfuse.store.database.connector import Connector
from dagfuse.store.database.locks import AdvisoryLocks
from dagfuse.store.database.migrate import migrate, shipped_migrations
from dagfuse.tasks import background_tasks

CONNECTIONS = 5
_SLOW_SECONDS = 0.5
_SILENT = "it did not answer in time. It may be frozen or out of reach, or its pooler may be full."
# SQLSTATE classes that blame the server or its set-up, not the statement: connection, read-only, a prepared statement
# that a pooler mislaid, authorization, no such database, deadlock, privilege, a missing table or column, resources,
# locks, shutdown, system, damage.
_OUTAGES = (
    *("08", "25006", "26", "42P05", "28", "3D", "3F", "40", "42501", "42P01", "42703"),
    *("53", "55", "57", "58", "XX001", "XX002"),
)


class Database:
    """Of its `connections`, one holds the locks and the rest are a pool. Entering it waits for nothing."""

    def __init__(
        self, home: Path, url: str | None, on_download: OnDownload | None = None, connections: int = CONNECTIONS
    ) -> None:
        self.home = home
        self.url = url
        self._connector = Connector(home, url, on_download)
        self.key = self._connector.key
        self.locks = AdvisoryLocks(self._open, self._outages)
        self.pool_size = connections - 1
        self._pool: asyncpg.Pool | None = None
        self._turns = asyncio.Semaphore(self.pool_size)
        self._ordinary_turns = asyncio.Semaphore(self.pool_size - 1)
        self._connections: weakref.WeakSet[asyncpg.Connection] = weakref.WeakSet()
        self._operations: set[object] = set()
        self._silences = 0
        self._closed = False
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        tasks = await self._stack.enter_async_context(background_tasks())
        for work in (self._connector.run, self.locks.run, self._watch):
            tasks.start_soon(work)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        self._disconnect()
        await self._stack.aclose()

    @contextlib.asynccontextmanager
    async def connection(self, *, urgent: bool = False) -> AsyncIterator[asyncpg.Connection]:
        """A pooled one. Take no second one while you hold it, and leave no state on it: it is not reset.

        One of the pool is kept for what is `urgent`, so that slow reads cannot hold up runs.
        """
        async with contextlib.nullcontext() if urgent else self.turn(self._ordinary_turns), self.turn(self._turns):
            with self._outages(), self._watched():
                if self._pool is None:
                    self._pool = await asyncpg.create_pool(
                        min_size=0,
                        max_size=self.pool_size,
                        max_inactive_connection_lifetime=0,
                        connect=self._connect_for_pool,
                        reset=_leave_as_it_is,
                    )
                async with self._pool.acquire() as conn:
                    yield cast(asyncpg.Connection, conn)

    @contextlib.asynccontextmanager
    async def turn(self, queue: asyncio.Lock | asyncio.Semaphore) -> AsyncIterator[None]:
        """Waits in `queue`, and fails if the server was found silent meanwhile."""
        silences = self._silences
        async with queue:
            if self._silences != silences:
                raise SilenceError(self._outage(_SILENT))
            yield

    async def _connect_for_pool(self, *_: Any, **__: Any) -> asyncpg.Connection:
        conn = await self._open()
        try:
            # Under a stricter default, writers that meet would fail, where they should wait for each other.
            await conn.execute("SET default_transaction_isolation = 'read committed'")
            await migrate(conn, shipped_migrations())
        except BaseException:
            conn.terminate()
            raise
        return conn

    async def _open(self) -> asyncpg.Connection:
        if self._closed:
            raise StorageError(CLOSED)
        try:
            conn = await self._connector.connect()
        except (StorageError, TimeoutError):
            raise
        except Exception as error:  # Whatever keeps us out is a matter of set-up.
            raise StorageError(self._outage(str(error) or type(error).__name__)) from error
        self._connections.add(conn)
        if self._closed:
            self._disconnect()
        return conn

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        self._operations.add(operation := object())
        try:
            yield
        finally:
            self._operations.remove(operation)

    async def _watch(self) -> None:
        """A slow statement and a frozen server look alike. Only the frozen server leaves a ping unanswered."""
        while True:
            earlier = set(self._operations)
            await asyncio.sleep(_SLOW_SECONDS)
            if earlier & self._operations:
                try:
                    await self.locks.ping()
                except SilenceError:
                    self._disconnect()
                except Exception:  # A refusal is an answer.
                    continue

    def _disconnect(self) -> None:
        """Whoever waits on a connection gets an error."""
        for conn in list(self._connections):
            conn.terminate()

    @contextlib.contextmanager
    def _outages(self) -> Iterator[None]:
        silences = self._silences
        try:
            yield
        except TimeoutError as error:
            self._silences += 1
            raise SilenceError(self._outage(_SILENT)) from error
        except Exception as error:
            if not is_outage(error):
                raise
            if self._silences != silences:
                raise SilenceError(self._outage(_SILENT)) from error
            is_worded = isinstance(error, OSError | asyncpg.PostgresError)
            raise StorageError(self._outage(str(error) if is_worded else f"the connection broke ({error})")) from error

    def _outage(self, why: str) -> str:
        return f"Cannot use PostgreSQL ({self._connector.label}): {why}"


def is_outage(error: Exception) -> bool:
    """Whether the same statement could succeed later."""
    if isinstance(error, asyncpg.PostgresError):
        return (error.sqlstate or "").startswith(_OUTAGES)
    broken = (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError)
    return isinstance(error, broken) and not isinstance(error, ValueError)


async def _leave_as_it_is(_: object) -> None:
    """Saves the round trip of asyncpg's reset, which still rolls back an open transaction."""
