"""What Claude Code's settings forbid, in dagfuse's terms."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dagfuse.config.document import Document
from dagfuse.config.sections import ServerConfig
from dagfuse.config.tool_filters import as_list

RuleList = Literal["deny", "ask"]

_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}


class CarriedRule(NamedTuple):
    key: RuleList
    glob: str
    source: Path


class ClaudeCodeSettings:
    """The settings that hold for a file's servers. There are none for another client's file."""

    def __init__(self, document: Document) -> None:
        self._everywhere, self._in_project = [document], list[Document]()
        self._project: Mapping[str, Any] = {}
        self._is_project_file = document.path.name == ".mcp.json"
        if not self._is_project_file and document.path.name != ".claude.json":
            return
        chosen = os.environ.get("CLAUDE_CONFIG_DIR")
        managed = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"), "managed-settings.json")
        self._everywhere += _existing(Path(chosen or Path.home() / ".claude", "settings.json"), managed)
        folder = document.folder if self._is_project_file else Path(document.current_project() or Path.cwd())
        self._in_project = _existing(folder / ".claude/settings.json", folder / ".claude/settings.local.json")
        for state in _existing(Path(chosen or Path.home(), ".claude.json")) if self._is_project_file else []:
            self._project = state.at(("projects", str(folder))) or {}

    def why_off(self, name: str, server: ServerConfig) -> str | None:
        for settings in self._everywhere:
            allowed = settings.at(("allowedMcpServers",))
            if _is_listed(settings.at(("deniedMcpServers",)), name, server):
                return f"it is in deniedMcpServers of {settings.path}"
            if allowed is not None and not _is_listed(allowed, name, server):
                return f"it is not in allowedMcpServers of {settings.path}"
        places = [self._project, *(settings.content for settings in self._everywhere + self._in_project)]
        lists = [place.get(key) for place in places for key in ("disabledMcpjsonServers", "disabledMcpServers")]
        if self._is_project_file and any(name in as_list(names) for names in lists):
            return "it is switched off in Claude Code"
        return None

    def rules(self, servers: Collection[str]) -> Iterator[CarriedRule]:
        key: RuleList
        for settings in self._everywhere + self._in_project:
            for key in ("deny", "ask"):
                for written in as_list(settings.at(("permissions", key))):
                    if isinstance(written, str):
                        # One that is about some arguments cannot be put in our terms, so a person judges.
                        name, has_arguments, _ = written.strip().partition("(")
                        for glob in _globs(name, servers):
                            yield CarriedRule("ask" if has_arguments else key, glob, settings.path)


def _existing(*paths: Path) -> list[Document]:
    return [Document.read(path) for path in paths if path.is_file()]


def _is_listed(entries: Any, name: str, server: ServerConfig) -> bool:
    return any(
        entry.get("serverName") == name
        or entry.get("serverCommand") == [server.command, *server.args]
        or bool(server.url and fnmatchcase(server.url, str(entry.get("serverUrl"))))
        for entry in as_list(entries)
        if isinstance(entry, Mapping)
    )


def _globs(permission: str, servers: Collection[str]) -> Iterator[str]:
    """Claude Code writes mcp__SERVER or mcp__SERVER__TOOL, with _ for any odd character in the server's name."""
    for server in servers:
        whole = "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)
        server_glob, _, tool = permission.removeprefix("mcp__").partition("__")
        if permission in (whole, "*"):
            yield tool_glob(server, "*")
        elif permission.startswith(f"{whole}__"):
            yield tool_glob(server, permission.removeprefix(f"{whole}__"))
        elif permission.startswith("mcp__") and "*" in server_glob and fnmatchcase(whole, f"mcp__{server_glob}"):
            yield tool_glob(server, tool)


def tool_glob(server: str, tool: str) -> str:
    """With ? for what a rule would take for a list of names."""
    return ":".join(re.sub(r"[^\w .*/@-]", "?", part) for part in (server, tool.strip() or "*"))
