"""`dagfuse routines`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dagfuse.cli.opening import with_dagfuse
from dagfuse.cli.options import ListOrShow, command_line, config_option, json_object, json_option, read_text
from dagfuse.cli.output import json_text, safe
from dagfuse.cli.replies import asker, note_failure, report
from dagfuse.errors import DagfuseError, NotFoundError

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse
    from dagfuse.models.routine import Draft, Program, Routine

_PAST_RUNS = 10


def _rules(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[object]:
    """A glob may go without its quotes."""
    try:
        parsed = [json.loads(text) if text.lstrip()[:1] in '{["' else text for text in texts]
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}") from None
    return [rule for one in parsed for rule in (one if isinstance(one, list) else [one])]


@click.group(cls=ListOrShow)
def routines() -> None:
    """Approve a program once, and have it run by itself. Any running `dagfuse serve` starts what is due."""


@routines.command()
@click.argument("name")
@click.argument("source", metavar="FILE|CAPABILITY")
@click.option("--cron", metavar="EXPR", help='When it is due, such as "0 8 * * MON-FRI".')
@click.option("--tz", "zone", metavar="ZONE", help="The time zone of --cron. Default: this machine's.")
@click.option("--every", metavar="INTERVAL", help="How often it is due, such as 30s, 15m, 6h or 1d.")
@click.option("--args", metavar="JSON", callback=json_object, help="The program's `args`. Each run also gets dueAt.")
@click.option(
    "--allow",
    "rules",
    metavar="RULE",
    multiple=True,
    callback=_rules,
    help='In place of the proposed allowance: a glob, or {"tool": …, "args": {…}, "perRun": N}. May be repeated.',
)
@click.option("--yes", "-y", is_flag=True, help="Approve it without being asked.")
@json_option
@config_option
def add(
    name: str,
    source: str,
    cron: str | None,
    zone: str | None,
    every: str | None,
    args: dict[str, Any] | None,
    rules: list[object],
    yes: bool,
    as_json: bool,
    config_path: str | None,
) -> None:
    """Freeze a program, rehearse it, and approve what its runs may write.

    No write is sent. With no schedule, it runs only by hand.
    """
    from dagfuse.cli.terminal import signed
    from dagfuse.cli.views.routine import draft_text, routine_text

    async def rehearse(fuse: "Dagfuse") -> "Draft":
        program = await _program(fuse, source, args or {})
        return await fuse.routines.draft(name, program, cron=cron, zone=zone, every=every, allow=rules or None)

    draft = with_dagfuse(config_path, rehearse)
    click.echo(draft_text(draft), err=as_json)
    if not yes and not sys.stdin.isatty():
        raise DagfuseError("No routine was made, since there is no terminal to ask on. To approve it, add --yes.")
    if not yes:
        click.confirm("\nApprove this routine?", abort=True, err=True)
    by = signed("with --yes" if yes else "at the terminal")
    routine = with_dagfuse(config_path, lambda fuse: fuse.routines.add(draft, by))
    if as_json:
        click.echo(json_text(routine.camel()))
    elif routine.schedule:
        click.echo(f"\nAdded {routine_text(routine)}\nIt runs while a `{safe(command_line('serve'))}` does.")
    else:
        click.echo(safe(f"\nAdded {name}. To run it: {command_line('routines', 'run', name)}"))


@routines.command("list")
@json_option
@config_option
def list_(as_json: bool, config_path: str | None) -> None:
    """List the routines, each with its next time and how its last run went."""
    from dagfuse.cli.views.routine import routine_text

    found = with_dagfuse(config_path, lambda fuse: fuse.routines.list())
    if as_json:
        click.echo(json_text([routine.camel() for routine in found]))
    else:
        click.echo("\n".join(map(routine_text, found)) or "There is no routine. `dagfuse routines add` makes one.")


@routines.command()
@click.argument("name")
@json_option
@config_option
def show(name: str, as_json: bool, config_path: str | None) -> None:
    """Show a routine's allowance, past runs and code, with secrets masked."""
    from dagfuse.cli.views.routine import whole_routine_text

    async def read(fuse: "Dagfuse") -> "tuple[Routine, Program]":
        routine = await fuse.routines.get(name, _PAST_RUNS)
        return routine, await fuse.routines.masked_program(routine)

    routine, program = with_dagfuse(config_path, read)
    click.echo(json_text(routine.camel() | program.camel()) if as_json else whole_routine_text(routine, program))


@routines.command()
@click.argument("name")
@json_option
@config_option
def run(name: str, as_json: bool, config_path: str | None) -> None:
    """Run a routine now, within its allowance.

    If its last run is unfinished, this goes on with that one. Output and exit codes are those of `dagfuse run`.
    """

    async def work(fuse: "Dagfuse") -> int:
        trace_id = await fuse.routines.start(name)
        reply = await fuse.resume(trace_id, approve=asker(fuse, yes=False), on_cancelled=note_failure)
        return await report(fuse, reply, None, as_json=as_json)

    sys.exit(with_dagfuse(config_path, work))


@routines.command()
@click.argument("name")
@click.argument("rules", metavar="RULE...", nargs=-1, required=True, callback=_rules)
@config_option
def allow(name: str, rules: list[object], config_path: str | None) -> None:
    """Replace a routine's allowance, from its next run on. A RULE is as for `add --allow`."""
    from dagfuse.cli.views.routine import allowance_lines

    click.echo(allowance_lines(with_dagfuse(config_path, lambda fuse: fuse.routines.allow(name, rules)).allowance))


@routines.command()
@click.argument("name")
@config_option
def pause(name: str, config_path: str | None) -> None:
    """Start no more runs of a routine. One that is under way goes on."""
    click.echo(f"Paused {with_dagfuse(config_path, lambda fuse: fuse.routines.pause(name)).name}.")


@routines.command()
@click.argument("name")
@config_option
def unpause(name: str, config_path: str | None) -> None:
    """Let a routine run again, from its next due time."""
    from dagfuse.cli.views.routine import routine_text

    click.echo(f"Unpaused {routine_text(with_dagfuse(config_path, lambda fuse: fuse.routines.unpause(name)))}")


@routines.command()
@click.argument("name")
@config_option
def remove(name: str, config_path: str | None) -> None:
    """Delete a routine, with its code, `args` and allowance. Its traces stay."""
    click.echo(f"Removed {with_dagfuse(config_path, lambda fuse: fuse.routines.remove(name)).name}.")


async def _program(fuse: "Dagfuse", source: str, args: dict[str, Any]) -> "Program":
    from dagfuse.models.routine import Program

    if source == "-" or Path(source).exists():
        with click.open_file(source, "rb") as file:
            return Program(code=read_text(file), args=args)  # type: ignore[arg-type]
    try:
        return await fuse.routines.program_of_capability(source, args)
    except NotFoundError:
        raise DagfuseError(f"{source:.200} is neither a file nor a capability.") from None
