"""What the operating system enforces on sandboxes: they end with the host, and stay within their memory."""

import contextlib
import logging
import subprocess
import sys
from typing import Any

import psutil

if sys.platform == "win32":
    from dagfuse.windows_job import Job, JobError

    class Lifeline(Job):
        def spawn_options(self) -> dict[str, Any]:
            return {"creationflags": subprocess.CREATE_NO_WINDOW}

        def attach(self, pid: int) -> None:
            try:
                super().attach(pid)
            except JobError as error:
                logging.getLogger(__name__).warning("A sandbox could not join its job, and may outlive us: %s", error)

else:
    from dagfuse.process_group import in_process_group
    from dagfuse.watchdog import Watchdog

    class Lifeline:
        """Sandboxes join a watchdog's process group: one in a busy loop never sees its own pipes close."""

        def __init__(self) -> None:
            self._watchdog: Watchdog | None = None

        def spawn_options(self) -> dict[str, Any]:
            if self._watchdog is None or not self._watchdog.is_alive:
                self.close()
                self._watchdog = Watchdog("kill -s KILL 0", own_session=False)
            return in_process_group(self._watchdog.group)

        def attach(self, pid: int) -> None:
            """It joined the group as it was spawned."""

        def close(self) -> None:
            if self._watchdog:
                self._watchdog.dismiss()
                self._watchdog = None


def cap_memory(pid: int, extra_bytes: int) -> bool:
    """Lets a process take `extra_bytes` more than it has. False where the kernel cannot see to that.

    V8's own limit covers its heap but not array buffers.
    """
    if sys.platform == "linux":
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            cap = process.memory_info().data + extra_bytes
            process.rlimit(psutil.RLIMIT_CORE, (0, 0))
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
            return True
    return False


def resident_bytes(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0
