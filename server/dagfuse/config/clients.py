"""Where MCP clients keep their lists of servers."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from dagfuse.config.document import Document
from dagfuse.config.itself import is_dagfuse


@dataclass(frozen=True)
class ClientFile:
    client: str
    path: Path


def users_files() -> list[ClientFile]:
    """Those that exist."""
    home, applications = Path.home(), applications_folder()
    places = [
        ("Claude Desktop", applications / "Claude" / "claude_desktop_config.json"),
        ("Claude Code", Path(os.environ.get("CLAUDE_CONFIG_DIR") or home) / ".claude.json"),
        ("Cursor", home / ".cursor" / "mcp.json"),
    ]
    # The Microsoft Store's build has a roaming folder of its own.
    packaged = home.glob("AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json")
    places += [("Claude Desktop", path) for path in packaged]
    for client, folder in (("VS Code", "Code"), ("VS Code Insiders", "Code - Insiders")):
        user = applications / folder / "User"
        for profile in (user, *sorted(user.glob("profiles/*"))):
            places += [(client, profile / name) for name in ("mcp.json", "settings.json")]
    return [ClientFile(client, path) for client, path in places if path.is_file()]


def project_files() -> list[Path]:
    """Those in the working directory. They may have come with a stranger's repository, so they are only pointed out."""
    names = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
    own = {file.path for file in users_files()}
    return [Path(name) for name in names if Path(name).is_file() and Path(name).absolute() not in own]


def belongs_to_a_client(path: Path) -> bool:
    return path.name in ("claude_desktop_config.json", ".claude.json", ".mcp.json", "mcp.json", "settings.json")


def table_for_new_servers(document: Document) -> tuple[str, ...]:
    """The keys under which this file's client looks for servers."""
    for table in document.tables():
        if table.path[0] != "projects":
            return table.path
    if document.path.name == "settings.json":
        return ("mcp", "servers")
    if document.path.suffix == ".code-workspace":
        return ("settings", "mcp", "servers")
    is_vs_code = document.folder.name in (".vscode", "User") or document.folder.parent.name == "profiles"
    return ("servers",) if is_vs_code else ("mcpServers",)


def lists_dagfuse(document: Document) -> bool:
    entries = (item for table in document.tables() for item in table.entries.items())
    return any(is_dagfuse(name, entry if isinstance(entry, dict) else {}) for name, entry in entries)


def applications_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData" / "Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
