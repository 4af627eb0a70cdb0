import contextlib

import pytest

from dagfuse.config.sections import LimitsConfig, ServerConfig
from dagfuse.upstream import Upstreams
from dagfuse.upstream.shared import Waits
from tests.support.servers import CallLog


@pytest.fixture
def log(tmp_path):
    return CallLog(tmp_path / "calls.log")


@pytest.fixture
async def connect(tmp_path):
    """`await connect({name: entry})` gives Upstreams that are closed after the test."""
    async with contextlib.AsyncExitStack() as stack:

        async def connect(entries, limit_mb=64, offers_forms=False, **waits):
            servers = {name: ServerConfig.model_validate(entry) for name, entry in entries.items()}
            limits = LimitsConfig(tool_result_mb=limit_mb)
            return await stack.enter_async_context(
                Upstreams(servers, limits, tmp_path, Waits(**waits), offers_forms=offers_forms)
            )

        yield connect


@pytest.fixture
async def serve():
    """`await serve(...)` gives a running Remote."""
    from tests.upstream.remote import Remote

    async with contextlib.AsyncExitStack() as stack:

        async def serve(*args, **options):
            remote = Remote(*args, **options)
            await remote.start()
            stack.push_async_callback(remote.stop)
            return remote

        yield serve
