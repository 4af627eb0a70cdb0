import logging
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from dagfuse.cli import main
from tests.support.site import Site


@pytest.fixture
def site(tmp_path, database_url):
    return Site(tmp_path, database_url)


@pytest.fixture
def cli(site, monkeypatch):
    """Runs a command in this process, which saves a second of imports each time."""
    for name in [name for name in os.environ if name.startswith("DAGFUSE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(logging.root, "handlers", [])

    def invoke(*words, stdin=None, **env):
        # On a thread of its own, where the command's event loop does not replace the suite's.
        with ThreadPoolExecutor(1) as thread:
            options = {"input": stdin, "env": site.variables | env, "catch_exceptions": False}
            return thread.submit(CliRunner().invoke, main, list(map(str, words)), **options).result()

    yield invoke
    for name in ("dagfuse", "dagfuse.fusion"):
        logging.getLogger(name).setLevel(logging.NOTSET)
