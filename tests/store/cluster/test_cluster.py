import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import asyncpg
import psutil
import pytest

import dagfuse
from dagfuse.errors import StorageError
from dagfuse.store import PrivateCluster, Store
from dagfuse.store.cluster import binaries
from dagfuse.store.cluster.account import is_root
from dagfuse.store.cluster.postmaster import PID_FILE, Postmaster
from tests.store.samples import a_trace, sql, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and accounts")

START = """
import asyncio, pathlib, sys
from dagfuse.store import PrivateCluster
print(asyncio.run(PrivateCluster(pathlib.Path(sys.argv[1])).start()))
"""


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def postmaster_of(home):
    return Postmaster.of(home / "postgres" / "data")


async def test_two_processes_share_one_cluster_in_an_awkward_home(tmp_path):
    home = tmp_path / "it's a, très: $long & 100% " / ("x" * 200)
    starters = [subprocess.Popen([sys.executable, "-c", START, home], stdout=subprocess.PIPE, text=True) for _ in "ab"]
    try:
        [url] = {starter.communicate()[0].strip() for starter in starters}
        psql = await binaries.find_binaries(None, None) / "psql"
        assert subprocess.check_output([psql, url, "-XAtc", "SELECT current_database()"]) == b"dagfuse\n"
        assert postmaster_of(home).process().uids().real != 0
        assert (home / "postgres").stat().st_mode & 0o077 == 0
        assert (home / "postgres" / "data" / "base").is_dir()
    finally:
        assert await PrivateCluster(home).stop()
    assert not await PrivateCluster(home).stop()


async def test_it_comes_back_after_a_kill_and_a_reboot_and_stops_when_unused(home):
    trace = a_trace()
    async with Store(home, None) as store:
        store.traces.record(trace)
        await store.outbox.flush()
        os.kill(postmaster_of(home).pid, signal.SIGKILL)
        await until(lambda: postmaster_of(home).process() is None)
        after = a_trace()
        store.traces.record(after)
        await until(PrivateCluster(home).url)
        assert len(await store.traces.list()) == 2

    # After a reboot, the pid that was left behind is some other process's.
    pid_file = home / "postgres" / "data" / PID_FILE
    left_behind = pid_file.read_text().splitlines()[1:]
    await PrivateCluster(home).stop()
    pid_file.write_text("\n".join([str(os.getpid()), *left_behind]))
    cluster = PrivateCluster(home, idle_seconds=0.4)
    user = await asyncpg.connect(await cluster.start())
    await user.execute("SELECT pg_sleep(0.8)")
    assert await user.fetchval("SELECT count(*) FROM execution_trace") == 2
    await user.close()
    await until(lambda: not pid_file.exists())


async def test_a_folder_that_cannot_be_used_is_named_and_left_alone(home):
    (home / "file").write_text("mine")
    with pytest.raises(StorageError, match="file"):
        await PrivateCluster(home / "file").start()
    data = home / "postgres" / "data"
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("")
    with pytest.raises(StorageError, match="damaged"):
        await PrivateCluster(home).start()
    assert [path.name for path in data.iterdir()] == ["PG_VERSION"]


@pytest.mark.skipif(not is_root(), reason="every other test already runs as an ordinary user")
async def test_an_ordinary_user(public_folder):
    python = shutil.which(f"python3.{sys.version_info.minor}", path="/usr/bin:/usr/local/bin")
    libraries = [Path(module.__file__).parents[1] for module in (dagfuse, psutil)]
    if not python or not all(map(binaries.open_to_everyone, libraries)):
        pytest.skip("no other user can run this environment's Python")
    uid = 65534  # nobody
    os.chown(public_folder, uid, uid)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, libraries)), "HOME": str(public_folder)}
    home = public_folder / "home"
    try:
        subprocess.run([python, "-c", START, home], env=environment, user=uid, group=uid, extra_groups=[], check=True)
        assert postmaster_of(home).process().uids().real == uid
        assert postmaster_of(home).is_ready()
    finally:
        await PrivateCluster(home).stop()


def conda_forge_is_reachable():
    try:
        address = "https://conda.anaconda.org/conda-forge/noarch/repodata.json.zst"
        urllib.request.urlopen(urllib.request.Request(address, method="HEAD"), timeout=5).close()
    except OSError:
        return False
    return True


async def test_a_machine_with_no_postgres_downloads_it(home, public_folder, monkeypatch):
    if not await asyncio.to_thread(conda_forge_is_reachable):
        pytest.skip("conda-forge cannot be reached")
    monkeypatch.setattr(binaries, "installed_binaries", lambda major: None)
    monkeypatch.setattr(binaries.resources, "cache", lambda: public_folder / "cache")
    progress = []
    try:
        async with Store(home, None, on_download=lambda *report: progress.append(report)) as store:
            trace = a_trace(intent="before there was a database")
            store.traces.record(trace)
            assert await store.traces.get(trace.trace_id) == trace
            assert (await sql(store, "SHOW server_version")).startswith("18.")
    finally:
        await PrivateCluster(home).stop()
    received = [done for _, done, _ in progress]
    assert received[0] < received[-1]
    assert received == sorted(received)
    assert progress[-1] == ("PostgreSQL 18", received[-1], received[-1])


async def test_a_cluster_asks_for_its_own_major_version(home, monkeypatch):
    (home / "postgres" / "data").mkdir(parents=True)
    (home / "postgres" / "data" / "PG_VERSION").write_text("99\n")
    asked = []

    async def offline(major, prefix, on_download):
        asked.append((major, prefix.name))
        raise StorageError("offline")

    monkeypatch.setattr(binaries, "_download", offline)
    with pytest.raises(StorageError, match="offline"):
        await PrivateCluster(home).start()
    assert asked == [(99, "postgresql-99")]
