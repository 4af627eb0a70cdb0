"""What `doctor` looks at, and `init` in part. Each check gives findings, and never raises for what it finds."""

import asyncio
import os
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import click
from pydantic.alias_generators import to_camel

from dagfuse.cli.output import safe
from dagfuse.cli.progress import OnProgress
from dagfuse.config import Config, PolicyConfig, ServerConfig
from dagfuse.deno import SandboxPool
from dagfuse.errors import DagfuseError
from dagfuse.models.discovery import ServerStatus
from dagfuse.policy import Policy
from dagfuse.resources import home
from dagfuse.store import Store, probe_database, probe_disk
from dagfuse.upstream import Tool, Upstreams
from dagfuse.upstream.failures import UpstreamError
from dagfuse.upstream.transport.environment import child_environment, find_program

_DENO_SECONDS = 30
_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}
_COMES_WITH = {"npx": "Node.js", "uvx": "uv", "bunx": "Bun"}


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str
    advice: str = ""

    def show(self) -> None:
        first, _, rest = safe(f"{self.subject}: {self.detail}\n{self.advice}".strip()).partition("\n")
        click.echo(f"{click.style(self.verdict.ljust(4), fg=_COLOURS[self.verdict])}  {first}")
        if rest:
            click.echo(textwrap.indent(rest, " " * 6))


@dataclass(frozen=True)
class Survey:
    findings: list[Finding]
    unasked: list[Tool]

    def show(self) -> None:
        for finding in self.findings:
            finding.show()
        if not self.unasked:
            click.echo("\nNo tool of a connected server runs without asking.")
            return
        click.echo("\nThese tools run without asking, being read-only or in policy.allow:")
        for server in dict.fromkeys(tool.server for tool in self.unasked):
            names = ", ".join(tool.name for tool in self.unasked if tool.server == server)
            lines = textwrap.wrap(safe(f"{server}: {names}"), 100, subsequent_indent="  ", break_on_hyphens=False)
            click.echo(textwrap.indent("\n".join(lines), "  "))
        click.echo('To be asked, put a tool in policy.ask, or give its server "trustHints": false.')


async def check_deno(config: Config) -> Finding:
    try:
        async with asyncio.timeout(_DENO_SECONDS), SandboxPool(config.limits) as pool, pool.lease() as sandbox:
            await sandbox.prepare("const typed: number = 1")
    except (DagfuseError, OSError) as error:
        advice = "Raise limits.memoryMb if it is low. Otherwise install dagfuse again: Deno comes with it."
        return Finding("FAIL", "Deno", str(error) or f"it did not start within {_DENO_SECONDS} s", advice)
    return Finding("ok", "Deno", version("deno"))


async def check_database(on_download: OnProgress) -> Finding:
    url = os.environ.get("DAGFUSE_DATABASE_URL") or None
    try:
        async with Store(home(), url, on_download=on_download) as store:
            release = await probe_database(store.database)
    except DagfuseError as error:
        advice = (
            "Check that server and DAGFUSE_DATABASE_URL, or unset the variable to have a private database."
            if url
            else f"Check that {home()} can be written to, or set DAGFUSE_DATABASE_URL to a PostgreSQL of your own."
        )
        return Finding("FAIL", "database", str(error), advice)
    return Finding("ok", "database", f"PostgreSQL {release}, {'at DAGFUSE_DATABASE_URL' if url else f'in {home()}'}")


def check_disk() -> Finding:
    try:
        free_mb = probe_disk(home())
    except DagfuseError as error:
        return Finding("FAIL", "disk", str(error), "Make room there, or set DAGFUSE_HOME to a folder on another disk.")
    return Finding("ok", "disk", f"{free_mb:,} MB free for {home()}")


async def survey_upstreams(config: Config) -> Survey:
    async with Upstreams(config.mcp_servers, config.limits, home()) as upstreams:
        await asyncio.gather(*(upstreams.catalogue(name) for name in config.mcp_servers))
        statuses, tools = upstreams.statuses(), list(upstreams.known_tools().values())
    policy = Policy(config)
    findings = [_about_server(status, config.mcp_servers[status.name]) for status in statuses]
    findings += _idle_rules(config.policy, tools, statuses)
    return Survey(findings, [tool for tool in tools if policy.verdict_by_name(tool) == "allow"])


def _about_server(status: ServerStatus, server: ServerConfig) -> Finding:
    match status.status:
        case "connected":
            return Finding("ok", status.name, f"{status.tool_count} tool{'' if status.tool_count == 1 else 's'}")
        case "disabled":
            return Finding("note", status.name, "disabled")
        case "needs_login":
            return Finding("FAIL", status.name, "it needs a login", f"Run: dagfuse login {status.name}")
        case "connecting":
            advice = "A first npx or uvx has to download its server: try again. If that is not it, run it by hand."
            return Finding("FAIL", status.name, "it has not answered", advice)
        case _:
            return Finding("FAIL", status.name, status.error or "it failed", _how_to_mend(server))


def _how_to_mend(server: ServerConfig) -> str:
    if server.problem:
        return ""  # the problem says what to do
    if not server.command:
        return 'Check its "url" and "headers", and that the server is running.'
    if server.cwd and not Path(server.cwd).is_dir():
        return f'Make {server.cwd}, or mend its "cwd".'
    try:
        find_program(server.command, child_environment(server)["PATH"], Path(server.cwd) if server.cwd else None)
    except UpstreamError:
        return f"{server.command} comes with {_COMES_WITH[server.command]}." if server.command in _COMES_WITH else ""
    return 'Check its "args" and "env", and try its command by hand.'


def _idle_rules(policy: PolicyConfig, tools: list[Tool], statuses: Iterable[ServerStatus]) -> Iterator[Finding]:
    """A misspelt rule does nothing, which for `deny` is dangerous."""
    ids = [tool.id for tool in tools]
    unseen = [status.name for status in statuses if status.status != "connected"]
    for field, patterns in policy:
        for pattern in patterns if isinstance(patterns, list) else []:
            may_match_unseen = any(fnmatchcase(name, pattern.partition(":")[0]) for name in unseen)
            alone = Policy(Config(policy=PolicyConfig(deny=[pattern])))
            if tools and not may_match_unseen and all(not alone.is_denied(tool) for tool in tools):
                advice = "".join(f'Did you mean "{nearest}"?' for nearest in get_close_matches(pattern, ids, n=1))
                yield Finding("note", f"policy.{to_camel(field)}", f'"{pattern}" matches no tool', advice)
