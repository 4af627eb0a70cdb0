"""Puts a run's question to the person at the client.

Before protocol 2026-07-28 the server sends the client a request and waits. From then on it ends the call with
`input_required`, and the client calls again with the answer and the state that it was given.
"""

import json
import logging
from typing import Any, NamedTuple

from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from dagfuse.models.approval import Answer, Asker, Question
from dagfuse.models.reply import Reply

logger = logging.getLogger(__name__)

Context = ServerRequestContext[Any, Any]

_FORM = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve", "description": "Allow what is listed", "default": False},
        "restOfRun": {
            "type": "boolean",
            "title": "Approve the rest of this run",
            "description": "Do not ask again during this run",
            "default": False,
        },
        "skip": {"type": "string", "title": "Rows to skip", "description": 'Such as "2, 5-7". They are not sent'},
    },
    "required": ["approve"],
}
_REQUEST_KEY = "approval"


class Returned(NamedTuple):
    """A call that comes back after `input_required`. `answer` is None if the client brought none."""

    trace_id: str
    question_id: str
    answer: Answer | None


def elicitation(context: Context) -> Asker | None:
    """Asks during the call, where the client and its protocol allow that."""
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS or not _shows_forms(context):
        return None

    async def ask(question: Question) -> Answer | None:
        try:
            result = await context.session.elicit_form(question.message, _FORM, context.request_id)
        except (MCPError, ValidationError) as error:
            logger.info("The client could not ask, so run %s waits: %s", question.trace_id, error)
            return None
        return _answer(context, result)

    return ask


def input_required(context: Context, reply: Reply) -> InputRequiredResult | None:
    """A waiting run's question in the newer protocol's form, if this client takes that."""
    if reply.question is None or reply.approval is None:
        return None
    if context.protocol_version not in MODERN_PROTOCOL_VERSIONS or not _shows_forms(context):
        return None
    form = ElicitRequestFormParams(message=reply.question.message, requested_schema=_FORM)
    return InputRequiredResult(
        input_requests={_REQUEST_KEY: ElicitRequest(params=form)},
        request_state=json.dumps([reply.trace_id, reply.approval.question_id]),
    )


def returned(context: Context, params: CallToolRequestParams) -> Returned | None:
    """The SDK's `RequestStateBoundary` has unsealed the state, so it is one that `input_required` wrote."""
    if params.request_state is None:
        if params.input_responses:
            raise MCPError(code=INVALID_PARAMS, message="inputResponses must come with their requestState")
        return None
    trace_id, question_id = json.loads(params.request_state)
    response = (params.input_responses or {}).get(_REQUEST_KEY)
    return Returned(trace_id, question_id, _answer(context, response) if isinstance(response, ElicitResult) else None)


def client_name(context: Context) -> str:
    params = context.session.client_params
    return f"client {params.client_info.name[:80]}" if params else "client"


def _shows_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    # A client that names no mode means forms.
    return modes is not None and (modes.form is not None or modes.url is None)


def _answer(context: Context, result: ElicitResult) -> Answer:
    """Only an explicit true is a yes: some clients accept an empty form by themselves."""
    form = (result.content if result.action == "accept" else None) or {}
    approve = form.get("approve") is True
    skip = None if form.get("skip") is None else str(form["skip"])
    rest_of_run = approve and form.get("restOfRun") is True
    return Answer(approve=approve, rest_of_run=rest_of_run, skip=skip, by=client_name(context))
