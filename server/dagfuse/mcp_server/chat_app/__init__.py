"""The MCP App that shows a waiting run's question in the chat.

Two things keep the model from answering, and either would do: the client hides the `answer` tool from it, and the
ticket which that tool asks for travels in a result's `_meta`, which is not for the model.
"""

from dagfuse.mcp_server.chat_app.answering import ChatApp
from dagfuse.mcp_server.chat_app.page import list_resources, list_templates, read_resource, with_app

__all__ = ["ChatApp", "list_resources", "list_templates", "read_resource", "with_app"]
