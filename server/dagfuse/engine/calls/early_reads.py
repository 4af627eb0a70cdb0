"""Starts reads before the program reaches them, and hands over only those that are still good."""

import asyncio
import json
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from dagfuse.engine.calls.clock import RunClock
from dagfuse.engine.calls.dispatcher import Dispatcher
from dagfuse.engine.calls.log import CallLog
from dagfuse.engine.calls.sender import Sender
from dagfuse.engine.journal.entries import Sent
from dagfuse.engine.journal.journal import Journal
from dagfuse.upstream import Target, ToolAnswer

_Key = tuple[str, str, str]


class _EarlyRead(NamedTuple):
    log_number: int
    start_ms: float
    task: anyio.TaskHandle[tuple[ToolAnswer, float]]


class EarlyReads:
    """The plan says which reads may overlap. This holds them to the barriers that only a run can see.

    An early read is journalled only once the program makes it: a later attempt could not tell whether it was fresh.
    """

    def __init__(
        self, sender: Sender, dispatcher: Dispatcher, journal: Journal, log: CallLog, clock: RunClock, tasks: TaskGroup
    ) -> None:
        self._sender = sender
        self._dispatcher = dispatcher
        self._journal = journal
        self._log = log
        self._clock = clock
        self._tasks = tasks
        self._early: dict[_Key, _EarlyRead] = {}
        self._in_flight: list[tuple[_Key | None, asyncio.Future[None]]] = []
        """The program's own calls. One that no read may cross has no key."""

    @property
    def is_empty(self) -> bool:
        return not self._early

    def start(self, guesses: Iterable[tuple[Target, dict[str, Any]]], most: int) -> None:
        self._in_flight = [flight for flight in self._in_flight if not flight[1].done()]
        busy = {key for key, _ in self._in_flight}
        if None in busy or not self._sender.may_overlap:
            return
        for target, args in guesses:
            if len(self._early) < most and (key := _key(target, args)) not in busy and key not in self._early:
                log_number = self._log.add_unused(target.tool.id, args)
                task = self._tasks.create_task(self._read(log_number, target, args))
                self._early[key] = _EarlyRead(log_number, self._clock.elapsed_ms(), task)

    def send(self, number: int, target: Target, args: dict[str, Any], *, is_barrier: bool) -> asyncio.Future[None]:
        """One of the program's own calls: it is given an early read's answer, or else sent."""
        key = None if is_barrier else _key(target, args)
        if key is None:
            self.discard()
        if key is not None and (early := self._early.pop(key, None)):
            del self._log.entries[early.log_number]
            self._journal.record(Sent(number, early.start_ms))
            answered = self._dispatcher.start(number, partial(self._hand_over, early, number, target, args))
        else:
            answered = self._dispatcher.send(number, target, args)
        self._in_flight.append((key, answered))
        return answered

    def discard(self) -> None:
        """After a write, a timer or a question, an answer from before may be out of date."""
        for early in self._early.values():
            early.task.cancel()
        self._early.clear()

    def note_clock_reading(self) -> None:
        """One that the plan did not foresee. A program that reads the clock once between its reads will do so again."""
        if self._early:
            self._sender.may_overlap = False
            self.discard()

    async def _read(self, log_number: int, target: Target, args: dict[str, Any]) -> tuple[ToolAnswer, float]:
        answer = await self._sender.read_early(target, args)
        self._log.finish_unused(log_number, answer)
        return answer, self._clock.elapsed_ms()

    async def _hand_over(self, early: _EarlyRead, number: int, target: Target, args: dict[str, Any]) -> None:
        await early.task.wait()
        answer, end_ms = early.task.return_value
        if answer.lost:  # it may have gone down with another early read
            self._sender.may_overlap = False
            answer, end_ms = await self._sender.read(target, args), self._clock.elapsed_ms()
        self._dispatcher.finish(number, target, args, answer, end_ms)


def _key(target: Target, args: dict[str, Any]) -> _Key:
    """The order of keys counts: a server may sort by it, or give it back."""
    return target.tool.id, target.form, json.dumps(args)
