"""The one object that the faces talk to, and how it is put together."""

from dagfuse.app.fuse import Dagfuse
from dagfuse.app.wiring import open_dagfuse

__all__ = ["Dagfuse", "open_dagfuse"]
