"""`dagfuse approve`."""

from typing import TYPE_CHECKING

import click

from dagfuse.cli.opening import with_dagfuse
from dagfuse.cli.options import config_option, json_option
from dagfuse.cli.output import json_text
from dagfuse.cli.replies import whole_text

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse
    from dagfuse.models.approval import Question


@click.command()
@click.argument("trace_id", required=False)
@click.option("--question", "question_id", metavar="ID", help="Answer this question, and no other.")
@click.option("--skip", metavar="ROWS", help='Approve all but these rows, such as "2, 5-7", and those that use them.')
@click.option("--deny", is_flag=True, help="Refuse, which ends the run.")
@click.option("--rest-of-run", is_flag=True, help="Also approve whatever else this run would ask.")
@json_option
@config_option
def approve(
    trace_id: str | None,
    question_id: str | None,
    skip: str | None,
    deny: bool,
    rest_of_run: bool,
    as_json: bool,
    config_path: str | None,
) -> None:
    """List what waits for approval, or answer a run's question.

    With no id it shows every question and answers none. With one it prints the question, and records the answer under
    your user name; the run goes on when its client, or `dagfuse resume`, resumes it.

    A run that has replaced a question which nobody answered needs --question, since you may have read the other one.
    """
    if deny and (rest_of_run or skip):
        raise click.UsageError(f"--deny and {'--skip' if skip else '--rest-of-run'} cannot go together.")
    if trace_id is None and question_id is None:
        if deny or rest_of_run or skip:
            raise click.UsageError("Name the run to answer. `dagfuse approve` lists those that wait.")
        _list(with_dagfuse(config_path, lambda fuse: fuse.waiting()), as_json)
        return

    async def answer(fuse: "Dagfuse") -> "Question":
        from dagfuse.cli.terminal import signed
        from dagfuse.models.approval import Answer

        question = await fuse.questions.named(trace_id, question_id)
        click.echo(f"{whole_text(question)}\n", err=as_json)
        given = Answer(approve=not deny, rest_of_run=rest_of_run, skip=skip, by=signed("with dagfuse approve"))
        return await fuse.answer(question.trace_id, given, question.question_id)

    question = with_dagfuse(config_path, answer)
    if as_json:
        click.echo(json_text(question.camel() | {"approved": not deny}))
    elif deny:
        click.echo("Refused.")
    else:
        click.echo(f"Approved. Tell the agent to go on, or: dagfuse resume {question.trace_id}")


def _list(questions: "list[Question]", as_json: bool) -> None:
    if as_json:
        click.echo(json_text({"questions": [question.camel() for question in questions]}))
        return
    for question in questions:
        click.secho(f"{question.trace_id}  {question.asked_at.astimezone():%Y-%m-%d %H:%M}", bold=True)
        click.echo(whole_text(question))
        click.echo(f"  dagfuse approve {question.trace_id} --question {question.question_id}\n")
    click.echo("To refuse, add --deny." if questions else "Nothing waits for approval.")
