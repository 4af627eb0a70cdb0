"""Forms that outlast the call which showed them."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

import anyio
from anyio.abc import TaskGroup

from dagfuse.app import Dagfuse
from dagfuse.errors import DagfuseError, NotFoundError
from dagfuse.models.approval import Answer, Question
from dagfuse.tasks import background_tasks

logger = logging.getLogger(__name__)

_KEPT_OPEN_S = 3600
_POLL_S = 1.0
_RETRY_S = 0.1


class OpenForms:
    """The run waits meanwhile, and a late answer counts like one from the dashboard."""

    def __init__(self, fuse: Dagfuse, tasks: TaskGroup) -> None:
        self._fuse = fuse
        self._tasks = tasks
        self._kept: list[tuple[object, str]] = []

    @classmethod
    @contextlib.asynccontextmanager
    async def of(cls, fuse: Dagfuse) -> AsyncIterator["OpenForms"]:
        async with background_tasks() as tasks:
            yield cls(fuse, tasks)

    def keep(self, client: object, question: Question, form: asyncio.Task[Answer | None]) -> None:
        self._kept.append(key := (id(client), question.question_id))

        async def see_to_its_end(_client: object) -> None:  # held, so that its id stays its own
            try:
                with anyio.move_on_after(_KEPT_OPEN_S):
                    await self._record_answer(question, form)
            except DagfuseError as error:
                logger.warning("A late answer to run %s was not recorded: %s", question.trace_id, error)
            finally:
                form.cancel()
                self._kept.remove(key)

        self._tasks.start_soon(see_to_its_end, client)

    def has(self, client: object, question: Question) -> bool:
        return (id(client), question.question_id) in self._kept

    async def _record_answer(self, question: Question, form: asyncio.Task[Answer | None]) -> None:
        while not await self._fuse.questions.is_over(question):
            await asyncio.wait([form], timeout=_POLL_S)
            if form.done():
                if (answer := form.result()) is None:
                    return
                try:
                    await self._fuse.answer(question.trace_id, answer, question.question_id)
                except NotFoundError:  # the run may not be stored as waiting yet
                    await asyncio.sleep(_RETRY_S)
