"""Reaches PostgreSQL: its URL, the connections and the schema."""

from dagfuse.store.database.database import Database, is_outage

__all__ = ["Database", "is_outage"]
