import asyncio
from pathlib import Path

import asyncpg
import pytest

from dagfuse.errors import StorageError
from dagfuse.store import Database, Store, TraceFilter
from dagfuse.store.migrate import migrate, shipped_migrations
from tests.conftest import administer, url_of
from tests.store.samples import a_trace

# Each is `pg_dump --no-owner --inserts` of a database that the release filled, without comments or psql's commands.
DUMPS = sorted(Path(__file__).with_name("fixtures").glob("*.sql"))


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


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
async def test_a_database_from_each_release_still_opens(home, database_url, dump):
    await administer(database_url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public", dump.read_text())
    async with Store(home, database_url) as store:
        [found] = await store.traces.list(TraceFilter(search="average", tool="db:query", capability="db:average_age"))
        trace = await store.traces.get(found.trace_id)
        assert (trace.result, trace.task_results[1].logical_operations[0].tool_id) == (34, "code:filter")
        assert (await store.capabilities.get(found.capability)).name == "db:average_age"
        assert (await store.traces.tool_stats())["db:query"].calls == 1
        store.traces.record(a_trace())
        assert len(await store.traces.list()) == 2


async def test_a_database_that_cannot_hold_every_character_is_refused(home, postgres_url):
    await administer(postgres_url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StorageError, match="LATIN1"):
        await Database(home, url_of(postgres_url, "latin")).connect()
