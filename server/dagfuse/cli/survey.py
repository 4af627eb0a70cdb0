"""Starts the upstreams, and says how each is and what the rules make of its tools. For `doctor` and `init`."""

import asyncio
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import click
from pydantic.alias_generators import to_camel

from dagfuse.cli.checks import Finding
from dagfuse.cli.options import command_line
from dagfuse.cli.output import safe
from dagfuse.config import Config, ServerConfig
from dagfuse.config.rules import Rule
from dagfuse.models.discovery import ServerStatus
from dagfuse.models.rule import SavedRule
from dagfuse.policy import Policy, likely_reads
from dagfuse.policy.arguments import keys_of
from dagfuse.policy.globs import names_tool
from dagfuse.resources import home
from dagfuse.upstream import Tool, Upstreams
from dagfuse.upstream.failures import UpstreamError
from dagfuse.upstream.transport.environment import child_environment, find_program

_COMES_WITH = {"npx": "Node.js", "uvx": "uv", "bunx": "Bun"}


@dataclass(frozen=True)
class Survey:
    config: Config
    statuses: list[ServerStatus]
    tools: list[Tool]

    def server_findings(self) -> list[Finding]:
        return [_about_server(status, self.config.mcp_servers[status.name]) for status in self.statuses]

    def show(self, saved: Sequence[SavedRule] = ()) -> None:
        for finding in (*self.server_findings(), *self._rule_findings(saved)):
            finding.show()
        policy = Policy(self.config)
        policy.use_saved(saved)
        verdicts = {tool: policy.verdict_by_name(tool) for tool in self.tools}
        if unasked := [tool for tool in self.tools if verdicts[tool] == "allow"]:
            _list("These tools run without asking, being read-only or allowed by a rule:", unasked)
            click.echo('To be asked, put a tool in policy.ask, or give its server "trustHints": false.')
        if conditional := [tool for tool in self.tools if policy.depends_on_arguments(tool)]:
            _list("For these, a rule looks at the arguments:", conditional)
        if not unasked and not conditional:
            click.echo("\nNo tool of a connected server runs without asking.")
        if reads := [read.tool for read in likely_reads(self.tools, policy, self.config.mcp_servers)]:
            click.echo(
                "\nSome tools look like reads, but do not say so. To let them run unasked, leaving out any that writes:"
            )
            click.echo(safe(f"  {command_line('allow', '--read-only', *reads)}"))

    def _rule_findings(self, saved: Sequence[SavedRule]) -> Iterator[Finding]:
        """A misspelt rule does nothing, which for `deny` is dangerous."""
        for field, entries in self.config.policy:
            for entry in entries if isinstance(entries, list) else []:
                yield from self._about_rule(f"policy.{to_camel(field)}", Rule.of(entry), field in ("deny", "ask"))
        for rule in saved:
            yield from self._about_rule(f"saved rule {rule.id}", Rule(tool=rule.tool, args=rule.args), False)

    def _about_rule(self, place: str, rule: Rule, restricting: bool) -> Iterator[Finding]:
        named = [tool for tool in self.tools if names_tool(rule.tool, tool.id, restricting=restricting)]
        unseen = [status.name for status in self.statuses if status.status != "connected"]
        may_name_unseen = any(names_tool(rule.tool.partition(":")[0], name, restricting=restricting) for name in unseen)
        if self.tools and not named and not may_name_unseen:
            nearest = get_close_matches(rule.tool, [tool.id for tool in self.tools], n=1)
            yield Finding(
                "note", place, f'"{rule.tool}" matches no tool', "".join(f'Did you mean "{one}"?' for one in nearest)
            )
        for name in rule.args:
            if lacking := [tool.id for tool in named if keys_of(name, tool) is None]:
                outcome = "every call counts as matching" if restricting else "no call matches"
                yield Finding("note", place, f'"{name}" is no argument of {", ".join(lacking)}, so {outcome}')


async def survey_upstreams(config: Config) -> Survey:
    async with Upstreams(config.mcp_servers, config.limits, home()) as upstreams:
        await asyncio.gather(*(upstreams.catalogue(name, even_if_lazy=True) for name in config.mcp_servers))
        return Survey(config, upstreams.statuses(), list(upstreams.known_tools().values()))


def _list(heading: str, tools: list[Tool]) -> None:
    click.echo(f"\n{heading}")
    for server in dict.fromkeys(tool.server for tool in tools):
        names = ", ".join(tool.name for tool in tools if tool.server == server)
        lines = textwrap.wrap(safe(f"{server}: {names}"), 100, subsequent_indent="  ", break_on_hyphens=False)
        click.echo(textwrap.indent("\n".join(lines), "  "))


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
