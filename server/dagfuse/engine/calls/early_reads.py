"""Starts reads before the program reaches them, and hands over only those that are still good."""

import asyncio
import json
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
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

AT_ONCE = 8
_MOST_HELD = 32

_Key = tuple[str, str, str]


class ForeseenRead(NamedTuple):
    target: Target
    args: dict[str, Any]
    path: tuple[str, ...]
    args_json: str
    """With `path`, the call as the look wrote it."""


@dataclass(slots=True, eq=False)
class _EarlyRead:
    read: ForeseenRead
    start_ms: float
    task: anyio.TaskHandle[None] | None = None
    answer: ToolAnswer | None = None
    end_ms: float = 0


class EarlyReads:
    """A look ahead says which reads are coming. It is not trusted: this holds them to the barriers of the real run.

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
        self._queued: dict[_Key, ForeseenRead] = {}
        self._held: dict[_Key, _EarlyRead] = {}
        self._flying: set[_EarlyRead] = set()
        """Those of the held that have no answer yet."""
        self._own: dict[asyncio.Future[None], _Key | None] = {}
        """The program's own calls in flight. One that no read may cross has no key."""

    @property
    def is_empty(self) -> bool:
        return not self._held and not self._queued

    @property
    def may_start(self) -> bool:
        is_barred = None in self._own.values() or self._dispatcher.is_writing
        return self._sender.may_overlap and not is_barred and len(self._own) < AT_ONCE

    def is_foreseen(self, target: Target, args: dict[str, Any]) -> bool:
        return not self.is_empty and ((key := _key(target, args)) in self._held or key in self._queued)

    def answers(self) -> list[tuple[tuple[str, ...], str, str]]:
        """Those that have come, for the next look to go by."""
        answered = ((early.read, early.answer) for early in self._held.values() if early.answer)
        return [(read.path, read.args_json, answer.json) for read, answer in answered if answer.error is None]

    def foresee(self, reads: Iterable[ForeseenRead]) -> int:
        """Takes the place of what was foreseen before. Gives how many of them are new."""
        busy, before = {*self._own.values(), *self._held}, self._queued
        keyed = ((_key(read.target, read.args), read) for read in reads if self.may_start)
        self._queued = {key: read for key, read in keyed if key not in busy}
        new = len(self._queued.keys() - before.keys())
        self._start_more()
        return new

    def send(self, number: int, target: Target, args: dict[str, Any], *, is_barrier: bool) -> asyncio.Future[None]:
        """One of the program's own calls: it is given an early read's answer, or else sent."""
        key = None if is_barrier else _key(target, args)
        if early := self._take(number, key):
            answered = self._dispatcher.start(number, partial(self._hand_over, early, number))
        else:
            answered = self._dispatcher.send(number, target, args)
        self._own[answered] = key
        answered.add_done_callback(self._note_answered)
        self._start_more()
        return answered

    def read(self, number: int, target: Target, args: dict[str, Any], *, is_barrier: bool) -> Awaitable[None]:
        """The same with no task of its own, for a read that is all the program waits for."""
        early = None if self.is_empty else self._take(number, None if is_barrier else _key(target, args))
        self._start_more()
        return self._hand_over(early, number) if early else self._dispatcher.read(number, target, args)

    def discard(self) -> None:
        """After a write, a timer or a question, an answer from before may be out of date."""
        for early in self._held.values():
            logged = self._log.add_unused(early.read.target.tool.id, early.read.args, early.start_ms)
            if early.answer:
                self._log.finish_unused(logged, early.answer, early.end_ms)
            elif early.task:
                early.task.cancel()
        self._held.clear()
        self._queued.clear()
        self._flying.clear()

    def note_clock_reading(self) -> None:
        """One that no look foresaw. A program that reads the clock once between its reads will do so again."""
        if not self.is_empty:
            self._sender.may_overlap = False
            self.discard()

    def _note_answered(self, answered: asyncio.Future[None]) -> None:
        del self._own[answered]
        self._start_more()

    def _take(self, number: int, key: _Key | None) -> _EarlyRead | None:
        if key is None:
            self.discard()
            return None
        self._queued.pop(key, None)
        if early := self._held.pop(key, None):
            self._flying.discard(early)
            self._log.note_early(number)
            self._journal.record(Sent(number, early.start_ms))
        return early

    def _start_more(self) -> None:
        # One place is always the program's own.
        while self._queued and len(self._flying) + max(len(self._own), 1) < AT_ONCE:
            if len(self._held) >= _MOST_HELD or not self._sender.may_overlap:
                return
            key = next(iter(self._queued))
            early = self._held[key] = _EarlyRead(self._queued.pop(key), self._clock.elapsed_ms())
            early.task = self._tasks.create_task(self._read(early))
            self._flying.add(early)

    async def _read(self, early: _EarlyRead) -> None:
        early.answer = await self._sender.read_early(early.read.target, early.read.args)
        early.end_ms = self._clock.elapsed_ms()
        self._flying.discard(early)
        self._start_more()

    async def _hand_over(self, early: _EarlyRead, number: int) -> None:
        if early.task and not early.answer:
            await early.task.wait()
        (target, args, *_), answer, end_ms = early.read, early.answer, early.end_ms
        if answer is None or answer.lost:  # it may have gone down with another early read
            self._sender.may_overlap = False
            answer, end_ms = await self._sender.read(target, args), self._clock.elapsed_ms()
        self._dispatcher.finish(number, target, args, answer, end_ms)


def _key(target: Target, args: dict[str, Any]) -> _Key:
    """The order of keys counts: a server may sort by it, or give it back."""
    return target.tool.id, target.form, json.dumps(args)
