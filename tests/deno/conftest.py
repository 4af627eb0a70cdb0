import pytest

from dagfuse.config.sections import LimitsConfig
from dagfuse.deno import SandboxPool


@pytest.fixture(scope="session")
async def pool():
    async with SandboxPool(LimitsConfig(memory_mb=128, tool_calls=50, tool_result_mb=4), idle_seconds=60) as pool:
        yield pool
