"""`dagfuse ui`, as a process."""

import asyncio
import re
import signal
import sys

import pytest

from tests.web.conftest import client_of


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
async def test_ui_prints_a_link_that_works_and_stops_quietly(home, database_url, monkeypatch):
    monkeypatch.setenv("DAGFUSE_DATABASE_URL", database_url)
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    ui = await asyncio.create_subprocess_exec(sys.executable, "-m", "dagfuse", "ui", "--port", "0", **pipes)
    try:
        async with asyncio.timeout(60), client_of("") as browser:
            await ui.stdout.readuntil(b"\n\n")
            link = re.search(r"http://127\.0\.0\.1:\S+", (await ui.stdout.readline()).decode())[0]
            assert "No runs yet" in (await browser.get(link)).text
            ui.send_signal(signal.SIGINT)
            _, complaints = await ui.communicate()
        assert (ui.returncode, complaints) == (0, b"")
    finally:
        if ui.returncode is None:
            ui.kill()
