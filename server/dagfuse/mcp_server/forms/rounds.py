"""Forms on protocol 2026-07-28, where each answer comes as a new call."""

import json
import time
from typing import NamedTuple

from mcp import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
)

from dagfuse.app import Dagfuse
from dagfuse.errors import DagfuseError, NotFoundError, StorageError
from dagfuse.mcp_server.client import Context, client_name
from dagfuse.mcp_server.forms.base import Forms
from dagfuse.mcp_server.forms.form import answer_in, form_of
from dagfuse.mcp_server.forms.server_form import passed_back, passed_on
from dagfuse.models.reply import Reply

_REQUEST_KEY = "approval"
_MOST_ROUNDS = 8
"""The SDKs' clients give up after ten, and the agent would then not even learn the run's id."""


class _State(NamedTuple):
    trace_id: str
    form_id: str
    shown_at: float = 0
    rounds: int = 0
    has_complaint: bool = False
    is_a_servers: bool = False


class Rounds(Forms):
    def __init__(self, fuse: Dagfuse, context: Context, params: CallToolRequestParams) -> None:
        if params.request_state is None and params.input_responses:
            raise MCPError(code=INVALID_PARAMS, message="inputResponses must come with their requestState")
        super().__init__()
        self.filler = "reply"
        self._fuse = fuse
        self._by = client_name(context)
        # The SDK's `RequestStateBoundary` has unsealed it, so it is one that `_next_round` wrote.
        self._state = None if params.request_state is None else _State(*json.loads(params.request_state))
        self._response = (params.input_responses or {}).get(_REQUEST_KEY)

    async def take_answer(self) -> str | None:
        if (state := self._state) and isinstance(self._response, ElicitResult):
            try:
                await self._record(state, self._response)
            except NotFoundError:
                pass  # A question is answered once. A replayed answer finds none, and the run goes on without it.
            except StorageError:
                raise
            except DagfuseError as error:
                self._complaint = str(error)
                if state.has_complaint:
                    self.pass_over(state.form_id)
        return state.trace_id if state else None

    def conclude(self, reply: Reply) -> InputRequiredResult | None:
        if reply.form:
            return self._next_round(reply.form.trace_id, reply.form.form_id, passed_on(reply.form), is_a_servers=True)
        question = reply.question if reply.approval else None
        if question and question.question_id != self._passed_over:
            form = form_of(question, self._fuse.questions.offer(question), self._complaint)
            if next_round := self._next_round(question.trace_id, question.question_id, form):
                return next_round
        return super().conclude(reply)

    def _next_round(
        self, trace_id: str, form_id: str, form: ElicitRequestFormParams, *, is_a_servers: bool = False
    ) -> InputRequiredResult | None:
        rounds = self._state.rounds if self._state else 0
        if rounds >= _MOST_ROUNDS:
            self.has_more_to_ask = True
            return None
        state = _State(trace_id, form_id, time.time(), rounds + 1, self._complaint is not None, is_a_servers)
        return InputRequiredResult(
            input_requests={_REQUEST_KEY: ElicitRequest(params=form)}, request_state=json.dumps(state)
        )

    async def _record(self, state: _State, response: ElicitResult) -> None:
        if state.is_a_servers:
            self._fuse.answer_form(state.trace_id, state.form_id, passed_back(response, self._by))
            return
        question = await self._fuse.questions.named(state.trace_id, state.form_id)
        if answer := answer_in(response, question, self._fuse.questions.offer(question), state.shown_at, self._by):
            await self._fuse.answer(state.trace_id, answer, state.form_id)
        else:
            self.pass_over(state.form_id)
