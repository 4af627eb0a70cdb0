"""The answers that a scout gets: real ones for reads, and for the rest a stand-in with what is known of its tool."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

from anyio.abc import TaskGroup

from dagfuse.deno import StandIn
from dagfuse.engine.approval.references import MARK
from dagfuse.engine.calls.checking import CheckedCall
from dagfuse.engine.calls.log import CallLog
from dagfuse.engine.calls.result_shapes import ResultShapes
from dagfuse.engine.calls.sender import Sender
from dagfuse.engine.journal.call import Call, CallKey
from dagfuse.engine.journal.entries import Finished
from dagfuse.engine.journal.journal import Journal
from dagfuse.engine.journal.spool import loaded
from dagfuse.upstream import Form, Target, Upstreams

_SAMPLE_CHARS = 20_000
_SHORTEST_ECHO = 3


class RealReads:
    """Each is sent once in a rehearsal, however often its passes make it. None answers the real run."""

    def __init__(self, sender: Sender, log: CallLog, journal: Journal, tasks: TaskGroup) -> None:
        self._sender = sender
        self._log = log
        self._spool = journal.spool
        self._tasks = tasks
        self._reads: dict[tuple[CallKey, Form], asyncio.Future[None]] = {}
        self._answers: dict[tuple[CallKey, Form], tuple[CheckedCall, Finished]] = {}

    def has(self, one: CheckedCall) -> bool:
        return (one.key, one.form) in self._reads

    def start(self, one: CheckedCall) -> asyncio.Future[None]:
        if not self.has(one):
            self._reads[one.key, one.form] = asyncio.get_running_loop().create_future()
            self._tasks.start_soon(self._read, one)
        return self._reads[one.key, one.form]

    def answer(self, one: CheckedCall, number: int) -> Finished:
        return self._answers[one.key, one.form][1]._replace(number=number)

    def all(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        """The tool, arguments and JSON of each that succeeded."""
        for one, answer in self._answers.values():
            if answer.answer_json is not None:
                yield one.tool or "", one.args, loaded(answer.answer_json)

    async def _read(self, one: CheckedCall) -> None:
        assert isinstance(one.found, Target)
        logged = self._log.add_unused(one.found.tool.id, one.args)
        answer = await self._sender.read(one.found, one.args)
        self._log.finish_unused(logged, answer)
        answer_json = self._spool.keep(answer.json) if answer.error is None else None
        finished = Finished(0, True, answer.outcome, answer_json, answer.error, error_fields=answer.error_fields)
        self._answers[one.key, one.form] = one, finished
        self._reads[one.key, one.form].set_result(None)


class StandIns:
    def __init__(self, calls: Iterator[Call], shapes: ResultShapes) -> None:
        """`calls` are the real ones so far."""
        done = (call for call in calls if call.outcome == "done" and call.was_sent)
        # A read gets a stand-in because its answer is expected to be another than before.
        self._samples = {(call.tool, call.made.form): call for call in done if call.made.kind == "write"}
        self._shapes = shapes

    def for_call(self, one: CheckedCall, number: int) -> StandIn:
        assert isinstance(one.found, Target)
        earlier = self._samples.get((one.found.tool.id, one.form))
        lists = [value for value in one.args.values() if isinstance(value, list)]
        items = len(lists[0]) if len(lists) == 1 and one.kind == "write" else None
        if earlier and (sample := earlier.answer_json) is not None and len(sample) <= _SAMPLE_CHARS:
            return StandIn(MARK, number, sample=_echoing(sample, earlier.args, one.args), items=items)
        return StandIn(MARK, number, shape=self._shape(one.found) if one.form == "plain" else None, items=items)

    def _shape(self, target: Target) -> dict[str, Any] | None:
        schema = target.tool.output_schema or {}
        # A schema with one property may be a wrapper, which the program never sees.
        return self._shapes.get(target.tool.id) or (schema if len(schema.get("properties") or ()) > 1 else None)


def answer_of_text(text: str, one: CheckedCall, real: Finished, upstreams: Upstreams) -> Finished:
    """What a read would give if it found this text, in the way that its `real` answer came."""
    assert isinstance(one.found, Target)
    if one.form == "plain" and real.answer_json is not None and loaded(real.answer_json).startswith('"'):
        return real._replace(answer_json=json.dumps(text))
    answer = upstreams.reread(one.found, json.dumps({"content": [{"type": "text", "text": text}]}))
    return Finished(real.number, True, answer.outcome, answer.json if answer.error is None else None, answer.error)


def _echoing(sample: str, its_args: dict[str, Any], args: dict[str, Any]) -> str:
    """Answers often repeat an argument, and programs look for it there."""
    for name, old in its_args.items():
        if isinstance(old, str) and len(old) >= _SHORTEST_ECHO and isinstance(new := args.get(name), str):
            changed = sample.replace(json.dumps(old)[1:-1], json.dumps(new[:_SAMPLE_CHARS])[1:-1])
            try:
                json.loads(changed)
            except ValueError:
                continue  # it stood outside a string
            sample = changed
    return sample
