"""`dagfuse demo`."""

from typing import TYPE_CHECKING

import click

from dagfuse.cli.opening import load, opened, run_async
from dagfuse.cli.options import config_option
from dagfuse.cli.output import console
from dagfuse.cli.replies import error_text
from dagfuse.demo import Example, demo_config, examples
from dagfuse.errors import DagfuseError

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse
    from dagfuse.config.sections import Config
    from dagfuse.models.reply import Reply


@click.command()
@config_option
def demo(config_path: str | None) -> None:
    """Run example programs against a bundled server.

    Each is shown with its result, both DAGs and the trace that was stored. Your own servers are not started.
    """
    run_async(_show_all(demo_config(load(config_path))))


async def _show_all(config: "Config") -> None:
    async with opened(config) as fuse:
        fuse.upstreams.connect_all()
        await fuse.traces(limit=1)  # a first download's progress bar must be gone before anything is printed
        for example in examples():
            await _show(fuse, example)
    click.echo("Next: `dagfuse ui` shows these runs in a browser, and `dagfuse init` connects your own servers.")


async def _show(fuse: "Dagfuse", example: Example) -> None:
    from rich.rule import Rule
    from rich.text import Text

    from dagfuse.cli.views import parts
    from dagfuse.cli.views.plan import plan_view
    from dagfuse.cli.views.trace import steps_view

    out = console()
    out.print(Rule(Text(example.intent, "bold not dim"), align="left", style="dim"), parts.code(example.code))
    plan = _succeeded(await fuse.execute(example.code, dry_run=True), example).plan
    reply = _succeeded(await fuse.execute(example.code, intent=example.intent), example)
    assert plan is not None
    assert reply.trace_id is not None
    out.print(parts.section("Result", parts.value(reply.result, 400)), parts.section("Plan", plan_view(plan)))
    trace = await fuse.trace(reply.trace_id)
    stored = Text(f"dagfuse traces {trace.trace_id}", "dim")
    out.print(parts.section("The trace, read back from PostgreSQL", stored), steps_view(trace), "")


def _succeeded(reply: "Reply", example: Example) -> "Reply":
    if reply.error:
        raise DagfuseError(error_text(reply.error, example.code))
    return reply
