import asyncio

import asyncpg
import pytest

from dagfuse.errors import StorageError
from dagfuse.store import Database
from dagfuse.store.migrate import migrate, shipped_migrations
from tests.conftest import administer


async def test_servers_that_start_together_migrate_once(home, database_url):
    await administer(database_url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    connections = await asyncio.gather(*(Database(home, database_url).connect() for _ in range(3)))
    applied = await connections[0].fetchval("SELECT array(SELECT number FROM dagfuse_migration ORDER BY number)")
    assert applied == list(shipped_migrations())
    for conn in connections:
        await conn.close()


async def test_a_failed_upgrade_changes_nothing_and_a_newer_database_is_refused(home, database_url, tmp_path):
    good, bad = tmp_path / "9001_good.sql", tmp_path / "9002_bad.sql"
    good.write_text("CREATE TABLE later ()")
    bad.write_text("CREATE TABLE later ()")
    conn = await asyncpg.connect(database_url)
    with pytest.raises(StorageError, match="9002_bad"):
        await migrate(conn, shipped_migrations() | {9001: good, 9002: bad})
    assert await conn.fetchval("SELECT to_regclass('later')") is None

    await migrate(conn, shipped_migrations() | {9001: good})
    await conn.close()
    with pytest.raises(StorageError, match=r"newer dagfuse.*9001_good"):
        await Database(home, database_url).connect()
