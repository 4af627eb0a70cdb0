"""Servers that bend JSON-RPC, and would leave a caller waiting or without tools."""

import sys

from tests.upstream.calling import call, value_of

SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    params = request["params"]
    answer = {"jsonrpc": "2.0", "id": request.get("id"), "result": {"content": [{"type": "text", "text": "ok"}]}}
    if "cursor" in params:
        answer["error"] = {"code": -32602, "message": "Invalid cursor"}
    elif request["method"] == "tools/list":
        answer["result"] = {"tools": [{"name": "text_id"}, {"name": "batch"}, {"name": "unread"}], "nextCursor": "2"}
    unread = {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
    forms = {"text_id": answer | {"id": str(answer["id"])}, "batch": [answer], "unread": unread}
    print(json.dumps(forms.get(params.get("name"), answer)), flush=True)
"""


async def test_every_call_gets_its_answer_and_a_refused_page_hides_no_earlier_one(connect):
    upstreams = await connect({"odd": {"command": sys.executable, "args": ["-S", "-c", SERVER]}})
    assert await value_of(upstreams, "odd.text_id") == "ok"
    assert await value_of(upstreams, "odd.batch") == "ok"
    assert "Parse error" in (await call(upstreams, "odd.unread")).error


PAGES = """
import json, sys
for request in map(json.loads, sys.stdin):
    cursor = request["params"].get("cursor")
    page = {"tools": [{"name": "first" if cursor is None else "second"}], "nextCursor": ""}
    print(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": page}), flush=True)
"""


async def test_an_empty_cursor_is_followed_once(connect):
    upstreams = await connect({"odd": {"command": sys.executable, "args": ["-S", "-c", PAGES]}})
    assert [tool.name for tool in await upstreams.catalogue()] == ["first", "second"]
