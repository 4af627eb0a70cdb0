import pytest

from tests.engine.journal.runs import Run


@pytest.fixture
def run():
    return Run()
