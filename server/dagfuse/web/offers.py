"""What a yes to each open question can save. For thousands of rows that takes a second or two to work out."""

from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool

from dagfuse.models.approval import Question
from dagfuse.models.rule import Offer

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse

_REMEMBERED = 32


class Offers:
    def __init__(self, fuse: "Dagfuse") -> None:
        self._fuse = fuse
        self._known: dict[object, Offer] = {}

    async def of(self, question: Question) -> Offer:
        fuse = self._fuse
        key = (question.question_id, fuse.upstreams.version, *(rule.id for rule in await fuse.rules.list()))
        if key not in self._known:
            offer = await run_in_threadpool(fuse.questions.offer, question)
            self._known = dict(list(self._known.items())[-_REMEMBERED:]) | {key: offer}
        return self._known[key]
