"""From an intent to tools, capabilities and a path. Pure: no database, no processes."""
