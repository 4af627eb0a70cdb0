import asyncio
from contextlib import AsyncExitStack

import pytest

from dagfuse.errors import StorageError
from dagfuse.store import Store, TraceFilter
from tests.store.samples import a_trace, start_run, until


async def test_three_busy_processes_fit_behind_a_session_pooler_of_15(pooler, tmp_path):
    async def running(store):
        return len(await store.traces.list(TraceFilter(status="running", limit=None)))

    async def only_its_own_runs_are_left():
        return await running(last) == 40

    async with Store(tmp_path / "last", pooler.url()) as last:
        async with AsyncExitStack() as stack:
            stores = [last, *[await stack.enter_async_context(Store(tmp_path / name, pooler.url())) for name in "ab"]]
            for _ in range(2):
                await asyncio.gather(*(work(store) for store in stores * 20 for work in (start_run, running)))
            assert await running(last) == 120
        await until(only_its_own_runs_are_left)


async def test_a_pooler_that_keeps_no_sessions_is_named_and_nothing_is_lost(pooler, home):
    for mode in ("transaction", "statement"):
        async with Store(home, pooler.url(mode)) as store:
            store.traces.record(a_trace())
            for operation in (start_run(store), store.traces.list()):
                with pytest.raises(StorageError, match=r"is a transaction pooler.*session mode"):
                    await operation
        assert [path.suffix for path in store.outbox.folder.iterdir() if path.suffix != ".lock"] == [".log"]
