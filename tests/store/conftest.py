import pytest

from dagfuse.store import Store


@pytest.fixture
async def store(home, database_url):
    async with Store(home, database_url, secrets=["from-the-config"]) as opened:
        yield opened
