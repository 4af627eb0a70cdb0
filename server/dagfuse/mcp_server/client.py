"""What a request says about the client that sent it."""

from typing import Any

from mcp.server import ServerRequestContext

Context = ServerRequestContext[Any, Any]


def client_name(context: Context) -> str:
    params = context.session.client_params
    return f"client {params.client_info.name[:80]}" if params else "client"


def is_claude(context: Context) -> bool:
    return "claude" in client_name(context).lower()


def shows_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    # A client that names no mode means forms.
    return modes is not None and (modes.form is not None or modes.url is None)
