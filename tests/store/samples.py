import asyncio
import uuid
from datetime import UTC, datetime

from dagfuse.models.capability import Capability
from dagfuse.models.trace import CallRecord, TaskResult, Trace


def a_trace(**fields):
    defaults = {"trace_id": str(uuid.uuid4()), "status": "ok", "success": True, "code": "1 + 1"}
    return Trace(**{**defaults, "started_at": datetime.now(UTC), **fields})


def a_task(**fields):
    defaults = {"task_id": "task_n1", "tool": "db:query", "success": True, "duration_ms": 2, "layer_index": 0}
    return TaskResult(**defaults | fields)


def a_call(**fields):
    return CallRecord(**{"tool": "db:query", "outcome": "done", "start_ms": 0, "duration_ms": 2} | fields)


def a_capability(code_hash="a" * 64, **fields):
    defaults = {
        "namespace": "db",
        "action": f"exec_{code_hash[:8]}",
        "intent": "count users",
        "code": "return await mcp.db.query({})",
        "executed_path": ["db:query"],
        "tools_used": ["db:query"],
        "created_at": datetime.now(UTC),
    }
    return Capability(hash=code_hash, **defaults | fields)


async def sql(store, query, *values):
    async with store.database.connection() as conn:
        return await conn.fetchval(query, *values)


async def until(condition):
    async with asyncio.timeout(30):
        while not (await holds if asyncio.iscoroutine(holds := condition()) else holds):
            await asyncio.sleep(0.01)


async def start_run(store, page="first"):
    """The writer of a run that has committed once."""
    trace = a_trace(status="running")
    writer = store.journal.writer(trace.trace_id)
    await writer.append(page, trace=trace)
    return writer


async def pages_of(store, writer):
    return [page async for page in store.journal.pages(writer.trace_id)]
