"""The App's page, which is this server's only resource, and the tools that a client shows it for."""

import functools
from importlib.resources import files
from string import Template
from typing import Any

from mcp import MCPError
from mcp.server.apps import APP_MIME_TYPE, client_supports_apps
from mcp_types import (
    INVALID_PARAMS,
    ListResourcesResult,
    ListResourceTemplatesResult,
    PaginatedRequestParams,
    ReadResourceRequestParams,
    ReadResourceResult,
    Resource,
    TextResourceContents,
)

from dagfuse.mcp_server.client import Context

_PAGE_URI = "ui://dagfuse/question.html"

# The client shows the page for every run, and most have no question: it must then be invisible.
_LOOKS = {"ui": {"prefersBorder": False}}
_ANSWER_TOOL = {"name": "answer", "inputSchema": {"type": "object"}, "_meta": {"ui": {"visibility": ["app"]}}}


def with_app(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`tools/list` for a client that shows Apps."""

    def showing_page(tool: dict[str, Any]) -> dict[str, Any]:
        return tool | {"_meta": tool.get("_meta", {}) | {"ui": {"resourceUri": _PAGE_URI}}}

    return [*(showing_page(tool) if tool["name"] in ("execute", "resume") else tool for tool in tools), _ANSWER_TOOL]


async def list_resources(context: Context, _params: PaginatedRequestParams | None) -> ListResourcesResult:
    page = Resource(uri=_PAGE_URI, name="question", mime_type=APP_MIME_TYPE, _meta=_LOOKS)
    return ListResourcesResult(resources=[page] if client_supports_apps(context) else [])


async def list_templates(_context: Context, _params: PaginatedRequestParams | None) -> ListResourceTemplatesResult:
    """Clients ask any server that has resources."""
    return ListResourceTemplatesResult(resource_templates=[])


async def read_resource(_context: Context, params: ReadResourceRequestParams) -> ReadResourceResult:
    if params.uri != _PAGE_URI:
        raise MCPError(
            code=INVALID_PARAMS,
            message=f"Unknown resource {params.uri[:100]!r}. A program reads another server's with readResource.",
        )
    page = TextResourceContents(uri=_PAGE_URI, mime_type=APP_MIME_TYPE, text=_html(), _meta=_LOOKS)
    return ReadResourceResult(contents=[page])


@functools.cache
def _html() -> str:
    """In one piece, since the client lets it load nothing."""
    page, style, host, question = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "host.js", "question.js")
    )
    return Template(page).substitute(style=style, script=host + question)
