"""What `discover` answers."""

from typing import Literal

from dagfuse.models.base import Model, optional

ServerState = Literal["idle", "connecting", "connected", "failed", "needs_login", "disabled"]


class FoundTool(Model):
    id: str
    call: str
    signature: str
    description: str
    read_only: bool


class FoundCapability(Model):
    name: str
    call: str
    signature: str
    intent: str
    executed_path: list[str]


class ServerStatus(Model):
    name: str
    status: ServerState
    tool_count: int
    error: str | None = optional()


class Discovery(Model):
    tools: list[FoundTool]
    capabilities: list[FoundCapability]
    suggested_path: list[str]
    servers: list[ServerStatus]
    note: str | None = optional()
    """Set when the ranking is BM25 alone, with the reason."""
