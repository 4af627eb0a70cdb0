"""Forms on the handshake protocols, where the server asks during the call."""

import asyncio
import logging
import time

from mcp import MCPError
from mcp.shared.exceptions import NoBackChannelError
from mcp_types import ElicitRequestFormParams, ElicitResult
from pydantic import ValidationError

from dagfuse.app import Dagfuse
from dagfuse.errors import DagfuseError
from dagfuse.mcp_server.client import Context, client_name
from dagfuse.mcp_server.forms.base import Forms
from dagfuse.mcp_server.forms.form import answer_in, form_of
from dagfuse.mcp_server.forms.open_forms import OpenForms
from dagfuse.mcp_server.forms.server_form import passed_back, passed_on
from dagfuse.models.approval import Answer, Question
from dagfuse.models.server_form import FormAnswer, ServerForm

logger = logging.getLogger(__name__)


class Elicitation(Forms):
    def __init__(self, fuse: Dagfuse, context: Context, open_forms: OpenForms) -> None:
        super().__init__()
        self._fuse = fuse
        self._context = context
        self._open_forms = open_forms
        self.filler = self._fill

    async def ask(self, question: Question) -> Answer | None:
        client = self._context.session.client_params
        if question.question_id == self._passed_over or self._open_forms.has(client, question):
            return None
        form = asyncio.create_task(self._show(question))
        try:
            return await asyncio.shield(form)
        except asyncio.CancelledError:
            self._open_forms.keep(client, question, form)
            raise

    async def _show(self, question: Question) -> Answer | None:
        """A second time, if the first answer cannot be read."""
        offer = self._fuse.questions.offer(question)
        for _ in range(2):
            shown_at, result = time.time(), await self._elicit(form_of(question, offer, self._complaint))
            try:
                answer = answer_in(result, question, offer, shown_at, client_name(self._context))
            except DagfuseError as error:
                self._complaint = str(error)
            else:
                self._complaint = None if answer else self._complaint
                return answer
        return None

    async def _fill(self, form: ServerForm) -> FormAnswer:
        return passed_back(await self._elicit(passed_on(form)), client_name(self._context))

    async def _elicit(self, form: ElicitRequestFormParams) -> ElicitResult:
        session = self._context.session
        try:
            try:
                return await session.elicit_form(form.message, form.requested_schema, self._context.request_id)
            except NoBackChannelError:  # the call has ended
                return await session.elicit_form(form.message, form.requested_schema)
        except (MCPError, ValidationError) as error:
            logger.info("The client could not show a form: %s", error)
            return ElicitResult(action="cancel")
