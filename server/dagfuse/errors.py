"""Errors whose message is meant for the user. Anything else that is raised is a fault of ours."""

from typing import Literal

ErrorKind = Literal[
    "syntax",
    "runtime",
    "tool",
    "unknown_tool",
    "denied",
    "timeout",
    "memory",
    "limit",
    "cancelled",
    "storage",
    "conflict",
    "internal",
]


class DagfuseError(Exception):
    """Shown as it is, without a traceback."""


class ConfigError(DagfuseError):
    """A config file that cannot be used."""


class NotFoundError(DagfuseError):
    """No trace, capability or question has that id."""


class RunError(DagfuseError):
    """Why a run, or one call of it, failed. `line` and `column` are the user's own, from 1."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        line: int | None = None,
        column: int | None = None,
        tool: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.message = message
        self.line = line
        self.column = column
        self.tool = tool


class StorageError(RunError):
    """PostgreSQL or the local disk cannot take or give what was asked."""

    def __init__(self, message: str) -> None:
        super().__init__("storage", message)
