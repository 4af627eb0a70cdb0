"""Asks a person, once for each layer, about whatever the policy and earlier answers do not cover."""

import asyncio
import json
import logging
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dagfuse.engine import entries
from dagfuse.engine.clock import RunClock
from dagfuse.engine.grants import Grant
from dagfuse.engine.history import History
from dagfuse.engine.journal import Journal
from dagfuse.engine.questions import word_question
from dagfuse.errors import RunError
from dagfuse.models.approval import Answer, AskedCall, Asker, Question
from dagfuse.models.trace import ApprovalRecord

log = logging.getLogger(__name__)

UNKNOWN_LOOP_CAP = 100
# An open question holds a sandbox. After this long the run lets go of it, and waits.
_PATIENCE_S = 600


class MustWait(Exception):
    """Nobody could be asked."""

    def __init__(self, question: Question) -> None:
        self.question = question


class Loop(NamedTuple):
    key: str
    condition: str
    size: int | None
    sites: Mapping[str, int]
    """For each tool that would ask, how many places in the body call it."""


class Layer(NamedTuple):
    key: str
    number: int | None
    description: str
    last_result: str | None

    @property
    def grant(self) -> Grant:
        return Grant("layer", "", self.key)


@dataclass(slots=True)
class Request:
    """A call that is about to be sent."""

    tool: str
    args: dict[str, Any]
    needs_approval: bool
    loop: Loop | None = None
    replaces: int | None = None
    """The write of unknown outcome that this would send again."""
    granted_by: int | None = None

    @property
    def grant(self) -> Grant:
        if self.loop and self.replaces is None:
            return Grant("loop", self.tool, self.loop.key)
        return Grant("call" if self.replaces is None else "again", self.tool, json.dumps(self.args, sort_keys=True))


class Approver:
    def __init__(
        self, trace_id: str, history: History, journal: Journal, clock: RunClock, asker: Callable[[], Asker | None]
    ) -> None:
        self._trace_id = trace_id
        self._history = history
        self._grants = history.grants
        self._journal = journal
        self._clock = clock
        self._asker = asker
        self._stop: RunError | MustWait | None = None
        """Once one program of the run is refused or must wait, so must the others."""
        self.asking = asyncio.Lock()

    @property
    def has_stopped(self) -> bool:
        return self._stop is not None

    async def clear(self, requests: Sequence[Request], layers: Sequence[Layer]) -> bool:
        """Returns once all of it may go ahead, and says whether that took a question."""
        if not (layers or self._stop or any(request.needs_approval for request in requests)):
            return False
        async with self.asking:
            lacking = [request for request in requests if request.needs_approval and not self._spend(request)]
            closed = [layer for layer in layers if not self._is_open(layer)]
            if self._stop and (requests or closed):
                raise self._stop
            if not lacking and not closed:
                return False
            await self._ask(self._pose(lacking, closed, requests if closed else lacking))
            for request in lacking:
                self._spend(request)
            return True

    def decide(self, answer: Answer, at: datetime) -> None:
        """Takes the answer to the open question, whether it was given now or while the run was waiting."""
        asked = self._history.open_question
        assert asked is not None
        question = Question.model_validate(asked.question)
        self._note(entries.Decided(approval_record(question, answer, at, asked.start_ms).snake()))
        if not answer.approve:
            self._stop = refusal(question, answer)

    def forget_refusal(self) -> None:
        """Mended code is a new proposal."""
        self._stop = None

    def _spend(self, request: Request) -> bool:
        wanted = request.grant
        request.granted_by = self._grants.find(wanted)
        if request.granted_by is None:
            return self._grants.rest_of_run and wanted.kind != "again"
        self._grants.count_use(request.granted_by)
        return True

    def _is_open(self, layer: Layer) -> bool:
        return self._grants.rest_of_run or self._grants.find(layer.grant) is not None

    def _pose(self, lacking: Sequence[Request], closed: Sequence[Layer], shown: Sequence[Request]) -> Question:
        loop_grants = self._loop_grants(lacking)
        grants = [request.grant for request in lacking if request.grant.kind != "loop"]
        grants += [*loop_grants, *(layer.grant for layer in closed)]

        # The question this run stopped at stays the same question, so that an answer to it still counts.
        if (asked := self._history.open_question) and asked.grants == [list(grant) for grant in grants]:
            return Question.model_validate(asked.question)

        calls = _asked_calls(shown, loop_grants)
        loop = next((request.loop.condition for request in lacking if request.loop), None)
        last_result = closed[0].last_result if closed else None
        question = Question(
            question_id=secrets.token_hex(8),
            trace_id=self._trace_id,
            message=word_question(calls, [layer.description for layer in closed], loop, last_result),
            calls=calls,
            layer=closed[0].number if closed else None,
            intent=self._history.begun.intent,
            asked_at=datetime.now(UTC),
        )
        self._note(entries.Asked(question.snake(), [list(grant) for grant in grants], self._clock.elapsed_ms()))
        return question

    def _loop_grants(self, lacking: Sequence[Request]) -> list[Grant]:
        """One for each tool of the loop, also those that it has not reached yet."""
        in_loops = [request for request in lacking if request.grant.kind == "loop"]
        at_once = Counter(request.grant for request in in_loops)
        grants = []
        for loop in {request.loop.key: request.loop for request in in_loops if request.loop}.values():
            for tool in dict.fromkeys([*(grant.tool for grant in at_once if grant.subject == loop.key), *loop.sites]):
                grant = Grant("loop", tool, loop.key)
                if self._grants.find(grant) is None:
                    expected = loop.size * loop.sites.get(tool, 1) if loop.size else UNKNOWN_LOOP_CAP
                    grants.append(grant._replace(cap=max(expected, at_once[grant])))
        return grants

    async def _ask(self, question: Question) -> None:
        answer = None
        if asker := self._asker():
            with self._clock.paused():
                try:
                    answer = await asyncio.wait_for(asker(question), _PATIENCE_S)
                except Exception as error:  # a way of asking that breaks must not count as a yes
                    log.warning("Could not ask for approval, so the run waits: %r", error)
        if answer is None:
            self._stop = MustWait(question)
        else:
            self.decide(Answer.of(answer), datetime.now(UTC))
        if self._stop:
            raise self._stop

    def _note(self, entry: entries.Entry) -> None:
        self._history.apply(entry)
        self._journal.add(entry)


def _asked_calls(requests: Sequence[Request], loop_grants: Sequence[Grant]) -> list[AskedCall]:
    """Each call with its arguments. The first under a loop's grant states the cap."""
    caps = {grant._replace(cap=1): grant.cap for grant in loop_grants}
    calls = []
    for request in requests:
        cap = caps.pop(request.grant, None)
        within_cap = cap is None and request.grant.kind == "loop"
        in_doubt = request.replaces is not None
        calls.append(
            AskedCall(
                tool=request.tool, args=request.args, cap=cap, within_cap=within_cap or None, in_doubt=in_doubt or None
            )
        )
    return calls + [AskedCall(tool=grant.tool, cap=cap) for grant, cap in caps.items()]


def approval_record(question: Question, answer: Answer, at: datetime, start_ms: float = 0) -> ApprovalRecord:
    return ApprovalRecord(
        calls=question.calls,
        layer=question.layer,
        approved=answer.approve,
        rest_of_run=answer.approve and answer.rest_of_run,
        by=answer.by,
        asked_at=question.asked_at,
        answered_at=at,
        start_ms=start_ms,
        duration_ms=max((at - question.asked_at).total_seconds() * 1000, 0),
    )


def refusal(question: Question, answer: Answer) -> RunError:
    tools = list(dict.fromkeys(call.tool for call in question.calls))
    subject = ", ".join(tools) if tools else f"layer {question.layer}"
    return RunError(
        "denied",
        f"A person refused {subject} ({answer.by}). The run has stopped; do not try another way unless they ask.",
        tool=tools[0] if tools else None,
    )
