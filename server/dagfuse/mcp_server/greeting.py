"""What the client's first line says, read before the SDK is imported and the upstreams are started."""

import asyncio
import json

from dagfuse.jsontext import object_at
from dagfuse.mcp_server.pipes import Pipes

_GREETING_S = 0.2


async def may_show_forms(pipes: Pipes) -> bool:
    """False if it has said that it cannot. A server that is offered forms may refuse to act until one is filled."""
    await asyncio.wait([pipes.first_line], timeout=_GREETING_S)
    try:
        greeting = json.loads(pipes.first_line.result())
    except (asyncio.InvalidStateError, ValueError, RecursionError):
        return True
    params = object_at(greeting, "params") if isinstance(greeting, dict) else {}
    declared = params.get("capabilities", object_at(params, "_meta").get("io.modelcontextprotocol/clientCapabilities"))
    return not isinstance(declared, dict) or "elicitation" in declared
