import json

import psutil
import pytest

from dagfuse.errors import RunError
from dagfuse.upstream import bind_arguments


async def call(upstreams, dotted, *values, **options):
    """What the engine does for `mcp.<dotted>(...values)`."""
    target = await upstreams.resolve(dotted.split("."))
    return await upstreams.call(target, bind_arguments(target.tool, list(values)), **options)


async def value_of(upstreams, dotted, *values, **options):
    answer = await call(upstreams, dotted, *values, **options)
    assert (answer.outcome, answer.error) == ("done", None)
    assert json.loads(answer.json.encode()) == answer.value
    return answer.value


async def refusal(upstreams, dotted):
    with pytest.raises(RunError) as raised:
        await upstreams.resolve(dotted.split("."))
    return raised.value


def states(upstreams):
    return {status.name: status.status for status in upstreams.statuses()}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
