"""The user's other MCP servers: connections, the catalogue, names, arguments and results."""

from dagfuse.upstream.arguments import bind_arguments
from dagfuse.upstream.catalogue.tools import Target, Tool
from dagfuse.upstream.names import call_text, spelling_key
from dagfuse.upstream.results import ToolAnswer
from dagfuse.upstream.upstreams import Upstreams

__all__ = ["Target", "Tool", "ToolAnswer", "Upstreams", "bind_arguments", "call_text", "spelling_key"]
