"""What `dagfuse demo` runs: a small MCP server, and programs that use it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dagfuse.config.sections import Config


class Example(NamedTuple):
    intent: str
    code: str


def examples() -> list[Example]:
    """Each program's first line is a comment that gives its intent."""
    files = sorted((Path(__file__).parent / "programs").glob("*.ts"))
    split = (file.read_text(encoding="utf-8").partition("\n") for file in files)
    return [Example(comment.removeprefix("// "), code) for comment, _, code in split]


def demo_config(base: "Config") -> "Config":
    """`base` with the bundled server and its policy in place of the user's own."""
    from dagfuse.config.sections import PolicyConfig, ServerConfig

    server = ServerConfig(command=sys.executable, args=["-m", f"{__name__}.upstream"])
    policy = PolicyConfig(ask=["demo:create_ticket", "demo:send_email"])  # whatever rules the user has saved
    return base.model_copy(update={"mcp_servers": {"demo": server}, "policy": policy})
