import asyncio
import os
import sys

import pytest

from dagfuse.config.sections import ServerConfig
from dagfuse.upstream.transport.environment import child_environment
from tests.support.servers import until
from tests.upstream.calling import call, value_of


@pytest.fixture
async def upstreams(connect, log):
    return await connect({"db": log.server("db", state={"doc": {"a": 1}})}, limit_mb=1)


async def test_calls_overlap_and_each_gets_its_own_answer(upstreams):
    slow = asyncio.create_task(call(upstreams, "db.wait", 60_000))
    assert await value_of(upstreams, "db.wait", 0, "quick") == {"ms": 0, "tag": "quick"}
    assert not slow.done()
    slow.cancel()


async def test_cancellation_reaches_the_server(upstreams, log):
    waiting = asyncio.create_task(call(upstreams, "db.wait", 60_000))
    await until(log.sent)
    waiting.cancel()
    await until(lambda: log.events("end"))
    assert waiting.cancelled() and log.events("cancelled")
    assert await value_of(upstreams, "db.echo", 1) == {"value": 1}


async def test_progress_reaches_the_caller(upstreams):
    reports = []
    await call(upstreams, "db.progress", 2, on_progress=lambda *report: reports.append(report))
    assert reports == [(1, 2, "step 1"), (2, 2, "step 2")]


async def test_awkward_values_make_the_round_trip(upstreams):
    for value in (2**53 + 1, -(2**63) - 1, 10**30, "a\0b\u2028😀", "\ud800", "x" * 300_000):
        assert await value_of(upstreams, "db.echo", value) == {"value": value}
        structured = {"content": [], "structuredContent": {"a": value, "b": 1}}
        assert await value_of(upstreams, "db.answer", {"result": structured}) == {"a": value, "b": 1}


async def test_an_answer_past_the_limit_fails_that_call_alone(upstreams, log):
    await call(upstreams, "db.set", "kept", 1)
    answer = await call(upstreams, "db.rows", 30_000)
    assert answer.outcome == "unknown" and "limits.toolResultMb" in answer.error
    assert await value_of(upstreams, "db.get", "kept") == {"value": 1}


async def test_errors_keep_the_servers_message(upstreams):
    failed = await call(upstreams, "db.fail")
    assert (failed.outcome, failed.error, failed.sent) == ("failed", "disk is full", True)
    assert (await value_of(upstreams, "db.fail.raw"))["isError"] is True
    invalid = await call(upstreams, "db.fail", "Input validation error: no")
    assert invalid.error.startswith("Input validation error: no\nmcp.db.fail: (")


async def test_resources(upstreams):
    assert (await upstreams.resolve(["db", "readResource"])).tool.read_only_hint
    assert await value_of(upstreams, "db.readResource", "state://doc") == {"a": 1}
    assert (await call(upstreams, "db.readResource", "state://no")).error == "Resource not found: state://no"


async def test_a_server_gets_its_roots_and_no_sampling_or_elicitation(connect, log, tmp_path):
    upstreams = await connect({"db": log.server("db") | {"roots": [str(tmp_path / "a b")]}, "bare": log.server("bare")})

    async def ask(method, server="db"):
        return await value_of(upstreams, f"{server}.ask_client", method)

    assert (await ask("roots/list"))["result"] == {"roots": [{"uri": tmp_path.as_uri() + "/a%20b"}]}
    assert (await ask("roots/list", "bare"))["result"] == {"roots": []}
    assert (await ask("ping"))["result"] == {}
    assert (await ask("elicitation/create"))["result"] == {"action": "decline"}
    assert (await ask("sampling/createMessage"))["error"]["code"] == -32601


async def test_a_child_gets_proxies_and_certificates_but_no_secrets(connect, log, tmp_path, monkeypatch):
    forwarded = {"https_proxy": "http://proxy.example", "NODE_EXTRA_CA_CERTS": "a.pem", "SSL_CERT_FILE": "b.pem"}
    withheld = dict.fromkeys(["DAGFUSE_TOKEN", "DAGFUSE_DATABASE_URL", "DAGFUSE_CA_BUNDLE", "AWS_SECRET_KEY"], "s")
    for name, value in (forwarded | withheld).items():
        monkeypatch.setenv(name, value)
    upstreams = await connect({"db": log.server("db") | {"env": {"OWN": "héllo"}, "cwd": str(tmp_path)}})
    process = await value_of(upstreams, "db.process")
    assert process["env"].items() >= (forwarded | {"OWN": "héllo"}).items()
    assert not process["env"].keys() & withheld.keys()
    assert process["cwd"] == str(tmp_path.resolve())


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
async def test_a_command_is_found_from_a_desktop_clients_bare_path(connect, log, tmp_path, monkeypatch):
    for version in ("v9.0.0", "v22.1.0"):
        (tmp_path / ".nvm/versions/node" / version / "bin").mkdir(parents=True)
    (tmp_path / ".nvm/versions/node/v22.1.0/bin/launcher").symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    upstreams = await connect({"db": log.server("db") | {"command": "launcher"}})
    assert (await value_of(upstreams, "db.process"))["env"]["PATH"].startswith("/usr/bin:/bin:")


def test_a_commands_own_folder_is_on_its_path(tmp_path):
    environment = child_environment(ServerConfig(command=str(tmp_path / "npx")), {})
    assert str(tmp_path) in environment["PATH"].split(os.pathsep)
