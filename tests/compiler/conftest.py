import pytest

from dagfuse.config import LimitsConfig
from dagfuse.deno import SandboxPool


@pytest.fixture(scope="package")
async def pool():
    async with SandboxPool(LimitsConfig()) as pool:
        yield pool
