"""Writes docs/cli.md from the commands themselves: `python -m tests.cli.reference`."""

import inspect
from pathlib import Path

import click

from dagfuse.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

_HEAD = """\
# Command line

<!-- Generated from the commands by `python -m tests.cli.reference`. -->

Every command takes `--config FILE`. Without it the config is the file named by `DAGFUSE_CONFIG`, else `config.json` in
`DAGFUSE_HOME`. A mistake on the command line exits with code 2, and any other failure with 1.
"""


def render():
    root = click.Context(main, info_name="dagfuse")
    index = [
        f"| [`{context.info_name}`](#dagfuse-{context.info_name}) | {context.command.get_short_help_str(200)} |"
        for context in _children(root)
    ]
    sections = [block for context in _children(root) for block in _section(context, "##")]
    return "\n".join([_HEAD, "| command | does |", "|---|---|", *index, ""]) + "\n" + "\n\n".join(sections) + "\n"


def _children(parent):
    group = parent.command
    return [click.Context(group.get_command(parent, name), parent, name) for name in group.list_commands(parent)]


def _section(context, heading):
    command = context.command
    yield f"{heading} {context.command_path}"
    if not isinstance(command, click.Group):
        yield f"```\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
    yield inspect.cleandoc(command.help).replace("\b\n", "")
    options = [param for param in command.params if isinstance(param, click.Option) and param.name != "config_path"]
    records = [option.get_help_record(context) for option in options]
    rows = [[cell.replace("|", "\\|") for cell in record] for record in records if record]
    if rows:
        yield "\n".join(["| option | |", "|---|---|", *(f"| `{names}` | {text} |" for names, text in rows)])
    if isinstance(command, click.Group):
        for child in _children(context):
            yield from _section(child, heading + "#")


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
