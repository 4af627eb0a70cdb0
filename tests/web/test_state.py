import html
import re

from tests.web.conftest import hidden_fields, text_of


async def test_keys_are_listed_deleted_and_cleared(site, owner, stranger):
    await site.run('for (const key of ["<b>a&key=b\\n", "b", "seen:1", "seen:2"]) await mcp.state.set(key, "<i>")')
    page = await owner.get("/state")
    assert "<b>a" in text_of(page) and "<b>" not in page.text and "<i>" not in page.text
    first = html.unescape(re.search(r'action="(/state/delete[^"]*)"', page.text)[1])
    assert (await stranger.post(first, data=hidden_fields(page))).status_code == 401

    for address in (first, first, "/state/clear?prefix=seen:"):
        assert (await owner.post(address, data=hidden_fields(page))).status_code == 200
    assert [entry["key"] for entry in (await owner.get("/api/state")).json()["state"]] == ["b"]
