"""An MCP server over stdio that lists the tools in a JSON file, and answers every call alike."""

import json
import sys
from pathlib import Path


def entry(tools: list[dict[str, object]], file: Path) -> dict[str, object]:
    """Writes the file, and gives the server's entry for `mcpServers`."""
    file.write_text(json.dumps(tools), encoding="utf-8")
    return {"command": sys.executable, "args": ["-S", __file__, str(file)]}


def serve(file: Path) -> None:
    about = {"name": file.stem, "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": json.loads(file.read_bytes())},
        "tools/call": {"content": [{"type": "text", "text": "done"}]},
    }
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            result = results.get(request["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
