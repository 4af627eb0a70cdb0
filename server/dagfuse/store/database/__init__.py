"""Reaches PostgreSQL: its URL, the connections and the schema."""

from dagfuse.store.database.database import CONNECTIONS, Database, is_outage

__all__ = ["CONNECTIONS", "Database", "is_outage"]
