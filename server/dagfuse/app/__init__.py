"""The one object that the faces talk to, and how it is put together."""

from dagfuse.app.fuse import Dagfuse
from dagfuse.app.wiring import open_dagfuse
from dagfuse.store import TraceFilter

__all__ = ["Dagfuse", "TraceFilter", "open_dagfuse"]
