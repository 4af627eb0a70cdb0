"""Two replicas, each with its own disk, on one PostgreSQL; and the means to kill any part of that."""

import asyncio
import contextlib
import json
import os
import sys
import time
from unittest import mock

import psutil

import dagfuse
from dagfuse.models.approval import Answer
from dagfuse.store import PrivateCluster, Store
from tests.support.servers import CallLog
from tests.support.stdio_client import StdioClient


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.001)
    return value


def kill_all(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Deployment:
    def __init__(self, folder):
        self.folder = folder
        self.log = CallLog(folder / "calls.log")
        self._cluster = PrivateCluster(folder / "database")
        self._url = asyncio.run(self._cluster.start())
        servers = {name: self.log.server(name) for name in ("db", "mail")}
        config = {"mcpServers": servers, "policy": {"allow": ["*"]}, "learning": {"enabled": False}}
        (folder / "config.json").write_text(json.dumps(config))
        self._stderr = (folder / "stderr.log").open("ab")
        self.replicas = [self._serve(0), self._serve(1)]

    def close(self):
        for replica in self.replicas:
            replica.close()
        self._stderr.close()
        asyncio.run(self._cluster.stop())

    def children(self, index):
        return psutil.Process(self.replicas[index].process.pid).children(recursive=True)

    def last_caller(self):
        """The replica whose upstream has logged last."""
        pid = self.log.events()[-1]["pid"]
        return int(any(child.pid == pid for child in self.children(1)))

    @contextlib.asynccontextmanager
    async def opened(self):
        """As a person's command would open it."""
        variables = {"DAGFUSE_HOME": str(self.folder / "person"), "DAGFUSE_DATABASE_URL": self._url}
        with mock.patch.dict(os.environ, variables):
            async with dagfuse.open(self.folder / "config.json") as fuse:
                yield fuse

    def kill_server(self, index):
        """Also checks that it leaves no process behind."""
        children = self.children(index)
        self.replicas[index].process.kill()
        self.replicas[index].close()
        wait_until(lambda: all(map(is_gone, children)))

    def restart_server(self, index):
        self.replicas[index] = self._serve(index)

    def kill_sandboxes(self, index):
        for child in self.children(index):
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name().startswith("deno"):
                    child.kill()

    def kill_database(self):
        pid_file = self.folder / "database" / "postgres" / "data" / "postmaster.pid"
        postmaster = psutil.Process(int(pid_file.read_text().split()[0]))
        kill_all([postmaster, *postmaster.children()])
        wait_until(lambda: is_gone(postmaster))

    def start_database(self):
        asyncio.run(self._cluster.start())

    def approve(self, trace_id):
        async def answer():
            async with Store(self.folder / "approver", self._url) as store:
                await store.approvals.answer(trace_id, Answer(approve=True, by="a test"))

        asyncio.run(answer())

    def _serve(self, index):
        env = {name: value for name, value in os.environ.items() if not name.startswith("DAGFUSE_")}
        env |= {"DAGFUSE_HOME": str(self.folder / f"replica{index}"), "DAGFUSE_DATABASE_URL": self._url}
        command = [sys.executable, "-m", "dagfuse", "serve", "--config", str(self.folder / "config.json")]
        return StdioClient(command, env, self._stderr)
