"""dagfuse as an MCP server: `stdio.serve_stdio` and `http.serve_http`.

Nothing is imported here, so that `serve` can start Deno and the upstreams before it pays for the SDK.
"""
