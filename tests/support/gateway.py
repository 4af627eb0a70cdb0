"""Opens the whole of dagfuse in the test's own process, in front of the suite's MCP server."""

import contextlib

import dagfuse
from dagfuse.models.approval import Answer
from tests.support.servers import CallLog


class Gateways:
    """Any number of replicas on one database. They have the servers `db` and `mail`, which share one log."""

    def __init__(self, folder):
        self.log = CallLog(folder / "calls.log")
        self._opened = contextlib.AsyncExitStack()

    async def open(self, *, approve=None, allow=("*",), servers=None, **sections):
        config = {
            "mcpServers": {name: self.log.server(name) | (servers or {}).get(name, {}) for name in ("db", "mail")},
            "learning": {"enabled": False},
            **sections,
            "policy": {"allow": list(allow), **sections.get("policy", {})},
        }
        return await self._opened.enter_async_context(dagfuse.open(config, approve=approve))

    async def close(self):
        await self._opened.aclose()

    def recipients(self):
        return [args["to"] for tool, args in self.log.calls() if tool.endswith(":send")]


class Person:
    """Gives the answers in turn, and then the last one again."""

    def __init__(self, *answers):
        self._answers = list(answers)
        self.questions = []

    async def __call__(self, question):
        self.questions.append(question)
        return self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]


async def ok(fuse, code, **options):
    reply = await fuse.execute(code, **options)
    assert reply.status == "ok", reply
    return reply


async def approve_and_resume(fuse, reply, **answer):
    assert reply.status == "waiting", reply
    await fuse.answer(reply.trace_id, Answer(approve=True, by="a test", **answer))
    return await fuse.resume(reply.trace_id)


def writes(reply):
    return {(write.tool, write.outcome): write.count for write in reply.writes or ()}
