"""What runs did, redacted, for people and learning to read."""

from dagfuse.store.traces.filters import TraceFilter
from dagfuse.store.traces.store import ToolStats, TraceStore

__all__ = ["ToolStats", "TraceFilter", "TraceStore"]
