"""FastMCP's code mode in front of one upstream: fastmcp_server.py COMMAND [ARG…]"""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.experimental.transforms.code_mode import CodeMode, MontySandboxProvider
from fastmcp.server import create_proxy


async def main(command: str, *args: str) -> None:
    async with Client(StdioTransport(command, list(args))) as upstream:
        proxy = create_proxy(upstream)
        sandbox = MontySandboxProvider(limits={"max_memory": 2**30})
        proxy.add_transform(CodeMode(sandbox_provider=sandbox, max_tool_calls=None))
        await proxy.run_async(show_banner=False, log_level="ERROR")


asyncio.run(main(*sys.argv[1:]))
