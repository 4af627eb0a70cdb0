import pytest

from tests.support.gateway import Gateways
from tests.support.world import World


@pytest.fixture
async def gateways(tmp_path, home, database_url, monkeypatch):
    monkeypatch.setenv("DAGFUSE_DATABASE_URL", database_url)
    opened = Gateways(tmp_path)
    yield opened
    await opened.close()


@pytest.fixture
async def fuse(gateways):
    """With every tool allowed."""
    return await gateways.open()


@pytest.fixture
def world(gateways, tmp_path):
    return World(gateways, tmp_path)
