"""dagfuse against other ways to run a program over MCP tools."""
