"""Answers the calls of `mcp.result` and `mcp.state`."""
