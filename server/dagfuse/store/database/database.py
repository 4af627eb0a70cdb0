"""Connections to a migrated database, with every kind of outage turned into a StorageError."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, TypeAlias, cast

import asyncpg

from dagfuse.errors import StorageError
from dagfuse.gc_pause import gc_paused
from dagfuse.jsontext import dump, parse
from dagfuse.store.cluster import OnDownload, PrivateCluster
from dagfuse.store.database.migrate import migrate, shipped_migrations
from dagfuse.store.storable import storable

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

POOL_SIZE = 8
_OLDEST_SERVER = 14
_CONNECT_SECONDS = 5
_COMMAND_SECONDS = 30
_RECOVERY_SECONDS = 10
# SQLSTATE classes that blame the server or its set-up, not the statement: connection, read-only, authorization,
# no such database, deadlock, privilege, a missing table or column, resources, locks, shutdown, system, damage.
_OUTAGES = ("08", "25006", "28", "3D", "3F", "40", "42501", "42P01", "42703", "53", "55", "57", "58", "XX001", "XX002")
_PASSWORD = re.compile(r"(?<=://)([^:/@]*):.*(?=@)|[?&]\w*password=[^&]*")


class Database:
    """The one at `url`, or else the private one in `home`, which is started whenever it is needed."""

    def __init__(self, home: Path, url: str | None, on_download: OnDownload | None = None) -> None:
        self.home = home
        self.url = url
        self._cluster = PrivateCluster(home)
        self._on_download = on_download
        self._starting: asyncio.Task[str] | None = None
        self._pool: asyncpg.Pool | None = None
        self._closed = False
        self.label = _PASSWORD.sub(r"\1", url) if url else f"the private database in {home}"
        """Names it in messages, with no password."""
        self.key = hashlib.sha256(self.label.encode(errors="replace")).hexdigest()[:16] if url else "private"
        """Names it on disk. A new password does not change it."""

    @contextlib.asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        """A pooled one. It is not reset between users, so take session locks on `connect()` instead."""
        if self._closed:
            raise StorageError("The store has been closed.")
        with self.outages():
            if self._pool is None:
                self._pool = await asyncpg.create_pool(
                    min_size=0,
                    max_size=POOL_SIZE,
                    max_inactive_connection_lifetime=0,
                    connect=self._connect_for_pool,
                    reset=_leave_as_it_is,
                )
            async with self._pool.acquire() as conn:
                yield cast(asyncpg.Connection, conn)

    async def connect(self) -> asyncpg.Connection:
        """A dedicated one, which the caller closes."""
        with self.outages():
            conn = await self._dial(self.url) if self.url else await self._dial_private()
            try:
                self._refuse_unfit(conn)
                for name in ("json", "jsonb"):
                    await conn.set_type_codec(name, encoder=_to_json, decoder=_from_json, schema="pg_catalog")
                await migrate(conn, shipped_migrations())
            except BaseException:
                conn.terminate()
                raise
            return conn

    async def close(self) -> None:
        self._closed = True
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._pool is not None:
            with contextlib.suppress(TimeoutError, OSError):  # A pool that cannot close in time terminates itself.
                await asyncio.wait_for(self._pool.close(), 2)

    def _refuse_unfit(self, conn: asyncpg.Connection) -> None:
        if (major := conn.get_server_version().major) < _OLDEST_SERVER:
            raise StorageError(f"{self.label} is PostgreSQL {major}. dagfuse needs {_OLDEST_SERVER} or later.")
        if (encoding := conn.get_settings().server_encoding) not in ("UTF8", "SQL_ASCII"):
            raise StorageError(f"{self.label} has the encoding {encoding}. Create the database with ENCODING 'UTF8'.")

    async def _connect_for_pool(self, *_: Any, **__: Any) -> asyncpg.Connection:
        return await self.connect()

    async def _dial(self, url: str) -> asyncpg.Connection:
        try:
            return await asyncpg.connect(
                url,
                timeout=_CONNECT_SECONDS,
                command_timeout=_COMMAND_SECONDS,
                server_settings={"application_name": "dagfuse"},
            )
        except (ValueError, OverflowError, IndexError):
            # The driver's own message may quote a part of the password.
            raise StorageError(
                "DAGFUSE_DATABASE_URL is not a usable URL. It looks like postgresql://user:password@host:5432/name, "
                "with any of @ : / ? # in the password percent-encoded."
            ) from None

    async def _dial_private(self) -> asyncpg.Connection:
        deadline = None
        while True:
            # One start serves every caller, and goes on if the one that began it is cancelled.
            if self._starting is None or self._starting.done():
                self._starting = asyncio.create_task(self._cluster.start(self._on_download))
            url = await asyncio.shield(self._starting)
            deadline = deadline or asyncio.get_running_loop().time() + _RECOVERY_SECONDS
            try:
                return await self._dial(url)
            except (ConnectionError, FileNotFoundError, asyncpg.CannotConnectNowError, asyncpg.PostgresConnectionError):
                if asyncio.get_running_loop().time() > deadline:
                    raise
                await asyncio.sleep(0.05)  # It is stopping, or recovering from a crash.

    @contextlib.contextmanager
    def outages(self) -> Iterator[None]:
        """Within it, losing the database raises StorageError. `connection()` has it already."""
        try:
            yield
        except Exception as error:
            if not is_outage(error):
                raise
            why = str(error) or "it did not answer in time"
            if not isinstance(error, OSError | asyncpg.PostgresError):
                why = f"the connection broke ({why})"
            raise StorageError(f"Cannot use PostgreSQL ({self.label}): {why}") from error


def is_outage(error: Exception) -> bool:
    """Whether the same statement could succeed later."""
    if isinstance(error, asyncpg.PostgresError):
        return (error.sqlstate or "").startswith(_OUTAGES)
    broken = (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError)
    return isinstance(error, broken) and not isinstance(error, ValueError)


def _to_json(value: Any) -> str:
    return dump(storable(value)).decode()


@gc_paused()
def _from_json(text: str) -> Any:
    return parse(text.encode(), lenient=True)


async def _leave_as_it_is(_: object) -> None:
    """Saves the round trip of asyncpg's reset, which still rolls back an open transaction."""
