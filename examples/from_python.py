"""Runs a program from Python, in front of the demo's server, and approves its email from a callback."""

import asyncio
import sys

import dagfuse
from dagfuse.models.approval import Question

CONFIG = {"mcpServers": {"demo": {"command": sys.executable, "args": ["-m", "dagfuse.demo.upstream"]}}}
PROGRAM = """
const [oldest] = await mcp.demo.query({ sql: "SELECT * FROM users ORDER BY age DESC" });
return await mcp.demo.send_email({ to: oldest.email, subject: args.subject });
"""


async def only_our_own_people(question: Question) -> bool:
    print(question.message)
    return all(call.args["to"].endswith("@example.com") for call in question.calls)


async def main() -> None:
    async with dagfuse.open(CONFIG, approve=only_our_own_people) as fuse:
        reply = await fuse.execute(PROGRAM, args={"subject": "Happy birthday"})
    print(reply.status, reply.result)


asyncio.run(main())
