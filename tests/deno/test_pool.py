import asyncio
import contextlib
import sys
from pathlib import Path

import psutil
import pytest

from dagfuse.config.sections import LimitsConfig
from dagfuse.deno import Resolved, SandboxPool, launch
from dagfuse.errors import RunError

from .driver import result_of, start, until

SPIN_FOREVER = """
import asyncio, importlib, sys
from dagfuse.config.sections import LimitsConfig
from dagfuse.deno import SandboxPool
from tests.deno.driver import start, until

async def main():
    async with SandboxPool(LimitsConfig()) as pool, pool.lease() as sandbox:
        running = asyncio.create_task(sandbox.start(start("console.log(1); for (;;);")))
        await until(lambda: sandbox.logs)
        print("spinning", flush=True)
        await running

importlib.import_module(sys.argv[1]).run(main())
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def deno_of(sandbox):
    return psutil.Process(sandbox._process.pid)


async def test_many_runs_at_once_each_get_their_own_answer():
    async with SandboxPool(LimitsConfig(concurrent_runs=3)) as pool:
        runs = [result_of(pool, "return await mcp.std.echo(args)", args_json=str(n)) for n in range(60)]
        assert await asyncio.gather(*runs) == list(range(60))


async def test_a_full_queue_refuses_but_a_nested_run_never_queues():
    async with SandboxPool(LimitsConfig(concurrent_runs=1, queued_runs=1)) as pool:
        async with pool.lease():
            for _ in range(2):  # a run that gives up waiting frees its place
                queued = asyncio.create_task(result_of(pool, "return 1"))
                await asyncio.sleep(0)
                with pytest.raises(RunError, match="Too many runs") as caught:
                    await result_of(pool, "return 2")
                assert caught.value.kind == "limit"
                queued.cancel()
                await asyncio.wait([queued])
                assert queued.cancelled()
            async with pool.lease(nested=True) as nested:
                assert (await nested.start(start("return 3"))).result_json == "3"
        assert await result_of(pool, "return 4") == 4


async def test_a_run_left_between_steps_costs_no_process(pool):
    async with pool.lease() as sandbox:
        await sandbox.start(start("setTimeout(() => {}, 9); await mcp.std.echo()"))
        deno = deno_of(sandbox)
    assert [await result_of(pool, "return await mcp.std.echo(1)") for _ in range(3)] == [1, 1, 1]
    assert is_alive(deno)


async def test_a_killed_sandbox_fails_its_run_alone(pool):
    async with pool.lease() as sandbox:
        await sandbox.start(start("await mcp.std.echo()"))
        deno_of(sandbox).kill()
        with pytest.raises(RunError, match="ended unexpectedly") as caught:
            await sandbox.deliver(Resolved(0, "1"))
    assert caught.value.kind == "internal"
    assert await result_of(pool, "return 1") == 1


async def test_an_idle_pool_keeps_one_process_and_a_closed_one_none():
    async with SandboxPool(LimitsConfig(), idle_seconds=0.05) as pool:
        async with contextlib.AsyncExitStack() as leases:
            denos = [deno_of(await leases.enter_async_context(pool.lease())) for _ in range(3)]
        await until(lambda: sum(map(is_alive, denos)) <= 1)
        async with pool.lease() as sandbox:
            denos.append(deno_of(sandbox))
    assert not any(map(is_alive, denos))


async def test_a_deno_that_cannot_start_is_an_error_each_time(monkeypatch, tmp_path):
    monkeypatch.setattr(launch, "command", lambda limits: [str(tmp_path / "no-deno")])
    async with SandboxPool(LimitsConfig()) as pool:
        errors = await asyncio.gather(*(result_of(pool, "1") for _ in range(3)), return_exceptions=True)
    assert [str(error)[:25] for error in errors] == ["Deno could not be started"] * 3


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
async def test_a_busy_sandbox_dies_with_its_host(loop):
    root = Path(__file__).parents[2]
    host = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SPIN_FOREVER, loop, cwd=root, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await host.stdout.readline() == b"spinning\n"
        children = psutil.Process(host.pid).children(recursive=True)
    finally:
        host.kill()
        await host.wait()
    assert children
    await until(lambda: not any(map(is_alive, children)))
