"""Reads the words after `mcp.` as a tool, and the form in which its result is wanted."""

from collections.abc import Callable, Sequence

from dagfuse.errors import RunError
from dagfuse.upstream.catalogue.tools import Target, Tool
from dagfuse.upstream.names import nearest


def names_a_server(path: Sequence[str]) -> bool:
    """Whether the first word is most likely meant as a server's name."""
    return len(path) > 1 and list(path[1:]) != ["raw"]


def choose_target(find: Callable[[str], list[Tool]], path: Sequence[str], skip: int = 0) -> Target | None:
    """A name may hold dots, and a final `raw` is the name's own before it is a request for the untouched result."""
    words = path[skip:]
    found, raw = find(".".join(words)), False
    if len(words) > 1 and words[-1] == "raw" and not any(tool.name == ".".join(words) for tool in found):
        found, raw = find(".".join(words[:-1])), True
    if len(found) > 1:
        calls = ", ".join(tool.call for tool in found)
        raise RunError("unknown_tool", f"{as_typed(path)} is ambiguous. Write one of these: {calls}.")
    if found and found[0].why_uncallable:
        raise RunError("tool", f"{found[0].id} cannot be called: {found[0].why_uncallable}.", tool=found[0].id)
    return Target(found[0], raw) if found else None


def unknown_tool(path: Sequence[str], words: Sequence[str], tools: list[Tool], otherwise: str = "") -> RunError:
    calls = nearest(words[0], ((tool.name, tool.call) for tool in tools))
    hint = f" Nearest: {', '.join(calls)}." if calls else otherwise
    return RunError("unknown_tool", f"There is no tool {as_typed(path)}.{hint}")


def as_typed(path: Sequence[str]) -> str:
    return f"mcp.{'.'.join(path):.200}"
