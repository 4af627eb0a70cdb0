"""A real MCP server of the Python SDK on a loopback port, behind a front that a test can make misbehave."""

import asyncio
import contextlib
import json
import socket
from typing import Annotated

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse


class Remote:
    """`intercept(request, message)` may give a response, which is sent in place of the server's."""

    def __init__(self, transport="http", intercept=None, **options):
        self.transport = transport
        self.intercept = intercept
        self.options = options
        self.port = 0
        self.received = []
        self.events = []

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.origin}/{'sse' if self.transport == 'sse' else 'mcp'}"

    def calls(self):
        return [message["params"]["name"] for message in self.received if message.get("method") == "tools/call"]

    async def start(self):
        server = build_server(self.events)
        self._app = (server.sse_app if self.transport == "sse" else server.streamable_http_app)(**self.options)
        config = uvicorn.Config(self._front, interface="asgi3", lifespan="on", log_config=None)
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        await self._server.startup([listener])

    async def stop(self):
        """As a crash does: connections drop, and sessions are forgotten."""
        for listener in self._server.servers:
            listener.close()
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        for task in self._server.server_state.tasks:
            task.cancel()
        await asyncio.gather(*self._server.server_state.tasks, return_exceptions=True)
        await self._server.lifespan.shutdown()

    async def _front(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        body = await request.body()
        message = json.loads(body) if body.startswith(b"{") else {}
        self.received.append(message)
        unread = [{"type": "http.request", "body": body}]

        async def receive_again():
            return unread.pop() if unread else await receive()

        with contextlib.suppress(asyncio.CancelledError):
            return await ((self.intercept and self.intercept(request, message)) or self._app)(
                scope, receive_again, send
            )


def only_stateless(request, message):
    if message.get("method") != "initialize":
        return None
    error = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}
    return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "error": error}, 400)


def build_server(events):
    server = MCPServer("remote", log_level="CRITICAL")

    @server.tool()
    async def double(numbers: list[int]) -> list[int]:
        return [2 * number for number in numbers]

    @server.tool(structured_output=False)
    async def filler(size: int) -> str:
        return "x" * size

    @server.tool()
    async def header(name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Wanted"})], ctx: Context) -> str:
        return ctx.headers.get(name, "")

    @server.tool()
    async def hang(ctx: Context) -> str:
        await ctx.report_progress(1, 2, "halfway")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(double, name="grown")
        await (ctx.notify_tools_changed() if ctx.protocol_version >= "2026" else ctx.session.send_tool_list_changed())
        return "grown"

    @server.tool(structured_output=False)
    async def roots(ctx: Context) -> str | types.InputRequiredResult:
        if not ctx.input_responses:
            return types.InputRequiredResult(input_requests={"where": types.ListRootsRequest()}, request_state="asked")
        return f"{ctx.request_state} {ctx.input_responses['where'].roots[0].uri}"

    @server.tool(structured_output=False)
    async def confirm(ctx: Context) -> str | types.InputRequiredResult:
        schema = {"type": "object", "properties": {"sure": {"type": "boolean"}}}
        if ctx.protocol_version < "2026":
            answer = await ctx.session.elicit_form("Delete it?", schema, ctx.request_id)
        elif not ctx.input_responses:
            request = types.ElicitRequest(
                params=types.ElicitRequestFormParams(message="Delete it?", requested_schema=schema)
            )
            return types.InputRequiredResult(input_requests={"sure": request}, request_state="asked")
        else:
            answer = ctx.input_responses["sure"]
        return f"{answer.action} {answer.content}"

    @server.resource("notes://today")
    async def today() -> str:
        return "buy milk"

    return server


if __name__ == "__main__":
    # On stdio, a server of the stateless protocol alone: the handshake is refused before the SDK can accept it.
    import os

    hello = json.loads(os.read(0, 65_536))
    print(only_stateless(None, hello).body.decode(), flush=True)
    build_server([]).run()
