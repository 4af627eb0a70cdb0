"""MCP itself, in both generations of the protocol."""
