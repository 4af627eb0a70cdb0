"""What a server repeats of the config's secrets is masked before anything else sees it."""

import json
import logging
import sys

import pytest
from starlette.responses import JSONResponse, PlainTextResponse

from tests.upstream.calling import call, refusal, value_of

SECRET = 'zq81 "Kf0ä" Lmm2277'
KEY = "zq81Kf0aaLmm2277"


def shows_it(*things):
    return any(part in repr(things) for part in ("zq81", "2277"))


@pytest.mark.parametrize("said", ["secret", "json.dumps({'with': secret})", "secret + 'x' * 1990"])
async def test_a_servers_last_output(connect, caplog, said):
    caplog.set_level(logging.DEBUG, "dagfuse")
    code = f"import json, os, sys; secret = os.environ['API_TOKEN']; sys.exit('refused ' + {said})"
    upstreams = await connect({"db": {"command": sys.executable, "args": ["-c", code], "env": {"API_TOKEN": SECRET}}})
    message = (await refusal(upstreams, "db.get")).message
    assert "REDACTED]" in message and "not available" in caplog.text
    assert not shows_it(message, upstreams.statuses(), caplog.text)


async def test_a_tools_error_loses_the_configs_secrets_and_nothing_else(connect, log):
    upstreams = await connect({"db": log.server("db") | {"env": {"API_TOKEN": SECRET}}})
    said = f"{SECRET} is not enough: send token=a1b2c3d4"
    assert (await call(upstreams, "db.fail", said)).error == "[REDACTED] is not enough: send token=a1b2c3d4"
    assert not shows_it(await value_of(upstreams, "db.fail.raw", said))
    assert await value_of(upstreams, "db.echo", SECRET) == {"value": SECRET}
    answer = await call(
        upstreams, "db.answer", {"result": {"content": [{"type": "text", "text": f"Error: {SECRET}"}]}}, is_write=True
    )
    assert answer.warnings and not shows_it(answer.warnings)


async def test_an_http_servers_error_bodies(serve, connect, caplog):
    remote = await serve()
    upstreams = await connect({"far": {"url": remote.url, "headers": {"X-Key": KEY}}})
    error = {"code": -32603, "message": f"bad {KEY}", "data": {"key": KEY}}
    for respond in (
        lambda _: PlainTextResponse("x" * 290 + KEY, 403),
        lambda id: JSONResponse({"jsonrpc": "2.0", "id": id, "error": error}),
        lambda id: JSONResponse({"jsonrpc": "2.0", "id": id, "error": error}, 500),
        lambda _: PlainTextResponse(json.dumps({"bad": KEY}), media_type="application/json"),
    ):
        remote.intercept = lambda _, message, respond=respond: (
            message.get("method") == "tools/call" and respond(message["id"])
        )
        answer = await call(upstreams, "far.double", [1])
        assert answer.error and not shows_it(answer, caplog.text)
