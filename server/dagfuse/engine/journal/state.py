"""The state of a run, as its journal's entries give it. A live attempt and a resumed one both get it from `apply`."""

import bisect
import copy
import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, assert_never

from dagfuse.engine.journal import entries
from dagfuse.engine.journal.call import Call, Move, Stage
from dagfuse.engine.journal.grants import Grant, Grants
from dagfuse.models.rule import AllowanceRule
from dagfuse.models.server_form import FormRecord
from dagfuse.models.trace import ApprovalRecord
from dagfuse.policy import Allowance


@dataclass(slots=True)
class Course:
    """What one program was given and did. The root program and each call of a capability have their own."""

    events: list[entries.Delivered | entries.Fired] = field(default_factory=list)
    turns: list[str] = field(default_factory=list)
    clock: list[tuple[float, int]] = field(default_factory=list)
    timer_places: dict[int, int] = field(default_factory=dict)
    """As `Call.place`. They outlast a cut."""

    def copy(self) -> "Course":
        return Course(self.events.copy(), self.turns.copy(), self.clock.copy(), self.timer_places.copy())


class RunState:
    def __init__(self, begun: entries.Begun) -> None:
        self.begun = begun
        self.seed = begun.seed
        self.codes: list[str] = []
        self.calls: dict[int, Call] = {}
        self.next_number = 0
        self._first_numbers = [0]
        """Of each attempt's calls."""
        self.courses: defaultdict[str, Course] = defaultdict(Course)
        self.kept: set[int] = set()
        self.has_forgotten = False
        """Since the code last changed."""
        self.routine: entries.Allowed | None = None
        self.grants = Grants()
        self.approvals: list[ApprovalRecord] = []
        self.forms: list[FormRecord] = []
        self.open_question: entries.Asked | None = None
        self.last_question: entries.Asked | None = None
        self.has_written_since_question = False
        self.last_approved: entries.Asked | None = None
        self.refusal: ApprovalRecord | None = None
        self.warnings: dict[str, bool] = {}
        """With whether each is about the code."""
        self.unreported = False
        self._places = 0

    def copy(self) -> "RunState":
        twin = copy.copy(self)
        for name in ("codes", "calls", "kept", "grants", "approvals", "forms", "warnings"):
            setattr(twin, name, getattr(self, name).copy())
        twin.courses = defaultdict(Course, {scope: course.copy() for scope, course in self.courses.items()})
        return twin

    @property
    def code(self) -> str:
        return self.codes[-1]

    @cached_property
    def args(self) -> Any:
        return json.loads(self.begun.args_json)

    @property
    def first_number(self) -> int:
        """Of the latest attempt's calls."""
        return self._first_numbers[-1]

    def attempt_of(self, call: Call) -> int:
        return bisect.bisect_right(self._first_numbers, call.number)

    def calls_within(self, capability: Call) -> list[Call]:
        return [self.calls[number] for number in capability.inner if number in self.calls]

    def causes(self, number: int | None) -> list[Call]:
        """A call that failed, and the calls, ever deeper in capabilities, whose failure that came from."""
        if number is None or (call := self.calls.get(number)) is None:
            return []
        return [call, *self.causes(call.answer.cause if call.answer else None)]

    def known_values(self) -> list[Any]:
        """What a secret may be known from, though a trace no longer shows it there."""
        held = (
            call.made.args if isinstance(call.made.args, dict) else call.args_preview for call in self.calls.values()
        )
        return [self.args, *held]

    def apply(self, entry: entries.Entry) -> None:
        match entry:
            case entries.Turn(scope, digest):
                self.courses[scope].turns.append(digest)
            case entries.Called():
                self._add_call(entry)
            case entries.Sent(number, start_ms):
                self._move(Call(self.calls[number].made, Stage.QUEUED, True, start_ms), Move.SEND)
            case entries.Finished():
                self._finish(entry)
            case entries.Delivered(scope, _, number):
                self.courses[scope].events.append(entry)
                self.calls[number] = self.calls[number]._replace(was_delivered=True)
                self.kept.discard(number)
            case entries.Fired(scope, timer_id):
                self.courses[scope].events.append(entry)
                self.courses[scope].timer_places.setdefault(timer_id, self._next_place())
            case entries.Clock(scope, readings):
                self.courses[scope].clock += [(value, count) for value, count in readings]
            case entries.Cut(scope, events, turns):
                del self.courses[scope].events[events:], self.courses[scope].turns[turns:]
            case entries.Begun():
                self.begun = entry
            case entries.Code(code):
                self.codes.append(code)
                self.warnings = {line: False for line, is_about_code in self.warnings.items() if not is_about_code}
                self.has_forgotten, self.refusal = False, None
                self._withdraw_consent()
            case entries.Allowed(_, rules):
                self.routine = entry
                self.grants.allow(Allowance([AllowanceRule(**rule) for rule in rules]))
            case entries.Disallowed(why):
                self.grants.revoke_rows()
                self.warnings[f"The routine's allowance does not hold for this run: {why}."] = False
            case entries.Resumed():
                self._first_numbers = [*self._first_numbers, self.next_number]
                self._interrupt()
            case entries.Converted(number, form, answer_json, error):
                call = self.calls[number]
                answer = call.answer and call.answer._replace(answer_json=answer_json, error=error)
                self.calls[number] = call._replace(made=call.made._replace(form=form), answer=answer)
            case entries.SetAside(numbers):
                for number in self.calls.keys() & numbers:
                    self._set_aside(self.calls[number])
            case entries.Kept(numbers):
                self.kept.update(numbers)
            case entries.Forgotten(seed):
                self.calls |= {number: call._replace(stage=Stage.VOID) for number, call in self.calls.items()}
                self.seed, self.has_forgotten = seed, True
                self.courses.clear()
                self._withdraw_consent()
            case entries.Asked():
                self.open_question = self.last_question = entry
                self.has_written_since_question = False
            case entries.Decided(approval):
                self._decide(ApprovalRecord.model_validate(approval))
            case entries.Filled(grant, digest):
                self.grants.fill(grant, digest)
            case entries.FormAnswered(record):
                self.forms.append(FormRecord.model_validate(record))
            case entries.Warned(warning, is_about_code):
                self.warnings[warning] = is_about_code
            case entries.Unreported(value):
                self.unreported = value
            case _:
                assert_never(entry)

    def _add_call(self, made: entries.Called) -> None:
        has_left = not made.queued and made.kind in ("read", "write")
        self.calls[made.number] = Call(made, Stage.SENT if has_left else Stage.QUEUED, has_left, made.start_ms)
        self.next_number = max(self.next_number, made.number + 1)
        self.has_written_since_question |= made.kind == "write"
        if made.grant is not None:
            self.grants.spend(made.grant)

    def _finish(self, answer: entries.Finished) -> None:
        call = self.calls[answer.number]
        place = call.place or self._next_place()
        self._move(
            Call(call.made, call.stage, answer.sent, call.start_ms, answer, place, call.was_delivered), Move.ANSWER
        )
        if call.answer is None and not self.calls[answer.number].was_made:
            self._refund(call)
        elif call.made.grant is not None and answer.answer_json is not None:
            self.grants.note_answer(call.made.grant, call.number)

    def _interrupt(self) -> None:
        for call in list(self.calls.values()):
            if call.stage is Stage.QUEUED:
                self._refund(call)
            self._move(call, Move.INTERRUPT)

    def _set_aside(self, call: Call) -> None:
        if call.answer and call.answer.answer_json is not None:  # its answer came after the program was told of none
            call = call._replace(answer=call.answer._replace(error=None))
        self._move(call, Move.SET_ASIDE)

    def _move(self, call: Call, move: Move) -> None:
        self.calls[call.made.number] = call.after(move)

    def _refund(self, call: Call) -> None:
        if call.made.grant is not None:
            self.grants.refund(call.made.grant)

    def _next_place(self) -> int:
        self._places += 1
        return self._places

    def _withdraw_consent(self) -> None:
        """An answer belongs to the course that the person was shown."""
        self.open_question = self.last_approved = None
        self.grants.revoke_all()
        self.kept.clear()

    def _decide(self, approval: ApprovalRecord) -> None:
        asked, self.open_question = self.open_question, None
        assert asked is not None
        self.approvals.append(approval)
        if not approval.approved:
            self.refusal = approval
            return
        grants = [Grant.read(fields) for fields in asked.grants]
        if self.grants.allowance or any(grant.row for grant in grants):
            self.grants.revoke_rows()
        self.grants.add(grants, set(approval.skipped or ()), rest_of_run=approval.rest_of_run)
        self.last_approved = asked
        self.kept.update(asked.leftover)
        for scope, readings in asked.pinned:
            self.apply(entries.Clock(scope, readings))
