"""On stdio a question opens in the person's browser, at an address that outlives the server."""

import asyncio
import contextlib
import json
import socket
import sys
import time

import httpx2 as httpx
import pytest

from dagfuse.mcp_server.browser import has_browser
from dagfuse.mcp_server.shared_dashboard import shared_dashboard
from tests.support.site import COMMAND, SEND
from tests.support.stdio_client import StdioClient


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script for a browser")
def test_a_question_opens_once_with_a_link_that_is_good_once(site):
    opened, browser = site.folder / "opened", site.folder / "browser"
    browser.write_text(f'#!/bin/sh\necho "not for the client"\necho "$1" >> {opened}\n')
    browser.chmod(0o755)
    opened.touch()
    with contextlib.closing(StdioClient([*COMMAND, "serve"], site.env | {"BROWSER": str(browser)})) as client:
        first = client.call("execute", code=SEND)
        reply = first["structuredContent"]
        again = client.reply("resume", traceId=reply["traceId"])
        assert ["browser" in one["next"] for one in (reply, again)] == [True, False]
        deadline = time.monotonic() + 60
        while not opened.read_text().endswith("\n") and time.monotonic() < deadline:
            time.sleep(0.02)
        [link] = opened.read_text().splitlines()
        assert httpx.URL(link).params["visit"] not in json.dumps(
            [first, client.call("trace", traceId=reply["traceId"])]
        )

        page, replayed = [httpx.get(link, follow_redirects=True, trust_env=False, timeout=60) for _ in range(2)]
        assert (page.status_code, str(page.url), replayed.status_code) == (200, reply["approval"]["url"], 401)
        assert "ada@example.com" in page.text


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a desktop")
def test_there_is_no_browser_without_a_desktop(monkeypatch):
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert not has_browser()
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    assert has_browser()


async def status_at(url):
    async with httpx.AsyncClient(trust_env=False) as client, asyncio.timeout(60):
        while True:
            with contextlib.suppress(httpx.TransportError):
                return (await client.get(url)).status_code
            await asyncio.sleep(0.02)


async def test_another_dagfuse_takes_the_address_over(gateways):
    fuse = await gateways.open()
    async with contextlib.AsyncExitStack() as first:
        url = (await first.enter_async_context(shared_dashboard(fuse))).url()
        async with shared_dashboard(fuse) as second:
            assert (second.url(), await status_at(url)) == (url, 401)
            await first.aclose()
            assert await status_at(url) == 401


async def test_a_browser_is_not_sent_to_a_stranger_who_took_the_port(gateways):
    fuse = await gateways.open()
    async with shared_dashboard(fuse) as dashboard:
        url = dashboard.url()
        await status_at(url)
    with socket.create_server(("127.0.0.1", httpx.URL(url).port)):
        async with shared_dashboard(fuse) as dashboard:
            assert dashboard.url() != url
            assert await status_at(dashboard.url()) == 401
