"""The form itself, and what a filled one means. Both protocols use it."""

import time
from typing import Any

from mcp_types import ElicitRequestFormParams, ElicitResult

from dagfuse.models.approval import Answer, Question
from dagfuse.models.rule import Offer
from dagfuse.questions import printable, struck_rows

_TIME_TO_READ_S = 1.0
"""Some clients decline every form without showing it."""


def form_of(question: Question, offer: Offer, complaint: str | None) -> ElicitRequestFormParams:
    fields = {"approve": _checkbox("Approve", "Allow what is listed")}
    if any(call.row for call in question.calls):
        fields["skip"] = {"type": "string", "title": "Rows to skip", "description": "They are not sent. As in: 2, 5-7"}
    if offer.rules:
        rules = "; ".join(rule.text for rule in offer.rules)
        fields["always"] = _checkbox("Always allow such calls", f"Saves, less what you skip: allow {rules}")
    if offer.reads:
        reads = " ".join(f"{printable(read.tool)}: {read.text}" for read in offer.reads)
        fields["reads"] = _checkbox("Count as reads from now on", reads)
    fields["restOfRun"] = _checkbox("Approve the rest of this run", "Do not ask again during this run")
    message = f"{unrecorded(complaint)}\n\n{question.message}" if complaint else question.message
    schema = {"type": "object", "properties": fields, "required": ["approve"]}
    return ElicitRequestFormParams(message=message, requested_schema=schema)


def answer_in(result: ElicitResult, question: Question, offer: Offer, shown_at: float, by: str) -> Answer | None:
    """None if no person has decided. Raises DagfuseError for a yes whose `skip` cannot be read."""
    form = (result.content if result.action == "accept" else None) or {}
    if form.get("approve") is True:
        skip = None if form.get("skip") is None else str(form["skip"]).strip() or None
        struck_rows(question, skip)
        return Answer(
            approve=True,
            skip=skip,
            rest_of_run=form.get("restOfRun") is True,
            always=form.get("always") is True,
            reads=[read.tool for read in offer.reads] if form.get("reads") is True else None,
            by=by,
        )
    is_unread = not form and time.time() - shown_at < _TIME_TO_READ_S
    return None if result.action == "cancel" or is_unread else Answer(approve=False, by=by)


def unrecorded(complaint: str) -> str:
    return f"The answer in the form was not recorded, and nothing was sent. {complaint}"


def _checkbox(title: str, description: str) -> dict[str, Any]:
    return {"type": "boolean", "title": title, "description": description, "default": False}
