from dagfuse.config import load_config
from dagfuse.policy import Policy
from dagfuse.upstream import Tool

SCHEMA = {
    "type": "object",
    "properties": {
        "a": {},
        "b": {},
        "dotted.name": {},
        "free": {"type": "object"},
        "edits": {"type": "array", "items": {"type": "object", "properties": {"path": {}}}},
    },
}
WRITE = Tool("db", "drop", "", SCHEMA)
READ = Tool("db", "get", "", SCHEMA, read_only_hint=True)


def policy(server=None, **rules):
    return Policy(load_config({"mcpServers": {"db": {"command": "db"} | (server or {})}, "policy": rules}))


def on(tool="db:drop", **args):
    return {"tool": tool, "args": args}
