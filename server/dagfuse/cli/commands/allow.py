"""`dagfuse allow`."""

import asyncio
import sys
from typing import TYPE_CHECKING, Any

import click

from dagfuse.cli.opening import with_dagfuse
from dagfuse.cli.options import command_line, config_option, json_object, json_option
from dagfuse.cli.output import json_text, safe

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse
    from dagfuse.models.rule import LikelyRead, RuleKind, SavedRule


@click.command()
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option("--args", metavar="JSON", callback=json_object, help="Only calls whose arguments match these patterns.")
@click.option("--read-only", is_flag=True, help="Count the tools as reads, which also lets them start early.")
@click.option("--remove", "rule_id", type=int, metavar="ID", help="Remove a saved rule.")
@click.option("--suggest", is_flag=True, help="Start the servers, and list the tools that look like reads.")
@json_option
@config_option
def allow(
    globs: tuple[str, ...],
    args: dict[str, Any] | None,
    read_only: bool,
    rule_id: int | None,
    suggest: bool,
    as_json: bool,
    config_path: str | None,
) -> None:
    """Save, list or remove rules that let tools run without asking.

    A GLOB is over server:tool. With none, it lists the saved rules. Running servers follow a change within seconds, and
    the config's deny and ask rules still come first. On a terminal, --suggest offers to save what it lists.
    """
    if bool(globs) + (rule_id is not None) + suggest > 1:
        raise click.UsageError("A GLOB, --remove and --suggest cannot go together.")
    if not globs and (read_only or args is not None):
        raise click.UsageError("Name the tools, as in: dagfuse allow mail:send")
    if suggest:
        _suggest(config_path, as_json)
    elif globs:
        _show(_save(config_path, "readOnly" if read_only else "allow", globs, args or {}), "Saved ", as_json)
    elif rule_id is not None:
        _show([with_dagfuse(config_path, lambda fuse: fuse.rules.remove(rule_id))], "Removed ", as_json)
    else:
        _show(with_dagfuse(config_path, lambda fuse: fuse.rules.list()), "", as_json)


def _save(config_path: str | None, kind: "RuleKind", globs: tuple[str, ...], args: dict[str, Any]) -> "list[SavedRule]":
    from dagfuse.cli.terminal import signed

    rules = [{"tool": glob, "args": args} for glob in globs]
    return with_dagfuse(config_path, lambda fuse: fuse.rules.save(kind, rules, signed("with dagfuse allow")))


def _show(rules: "list[SavedRule]", done: str, as_json: bool) -> None:
    if as_json:
        click.echo(json_text([rule.camel() for rule in rules]))
        return
    for rule in rules:
        args = f" {json_text(rule.args, indent=None)}" if rule.args else ""
        click.echo(safe(f"{done}{rule.id}: {rule.kind} {rule.tool}{args}"))
    if not rules:
        click.echo("No rule is saved. `dagfuse allow --suggest` looks for tools that only read.")


def _suggest(config_path: str | None, as_json: bool) -> None:
    reads = with_dagfuse(config_path, _likely_reads)
    tools = tuple(read.tool for read in reads)
    if as_json:
        click.echo(json_text([read.camel() for read in reads]))
        return
    if not reads:
        click.echo("No tool of a connected server looks like a read without being counted as one.")
        return
    click.echo("These tools look like reads, but do not say so. It is a guess from their names and descriptions.\n")
    for read in reads:
        click.echo(safe(f"  {read.tool}  {read.description}"))
    if sys.stdin.isatty() and click.confirm("\nLet them all run without asking?"):
        _show(_save(config_path, "readOnly", tools, {}), "Saved ", as_json=False)
    else:
        click.echo(
            safe(f"\nTo accept them, leaving out any that writes:\n  {command_line('allow', '--read-only', *tools)}")
        )


async def _likely_reads(fuse: "Dagfuse") -> "list[LikelyRead]":
    await asyncio.gather(*(fuse.upstreams.catalogue(name, even_if_lazy=True) for name in fuse.config.mcp_servers))
    for server in fuse.upstreams.statuses():
        if server.status in ("connecting", "failed", "needs_login"):
            click.echo(safe(f"{server.name} is left out, since it is not connected. Try `dagfuse doctor`."), err=True)
    await fuse.rules.list()
    return fuse.rules.likely_reads()
