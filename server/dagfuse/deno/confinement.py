"""What the operating system enforces on sandboxes: they end with the host, and stay within their memory."""

import contextlib
import subprocess
import sys
from typing import Any

import psutil

if sys.platform == "win32":
    from dagfuse.windows_job import Job

    class Lifeline(Job):
        def spawn_options(self) -> dict[str, Any]:
            return {"creationflags": subprocess.CREATE_NO_WINDOW}

else:

    class Lifeline:
        """A shell that leads the sandboxes' process group, and kills the group when its pipe from us closes.

        A sandbox in a busy loop never notices that its own pipes have closed, and after `kill -9` we cannot tell it.
        """

        def __init__(self) -> None:
            self._guard: subprocess.Popen[bytes] | None = None

        def spawn_options(self) -> dict[str, Any]:
            if self._guard is None or self._guard.poll() is not None:
                self.close()
                self._guard = subprocess.Popen(
                    ["/bin/sh", "-c", "read line; kill -s KILL 0"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={},
                    process_group=0,
                )
            return {"process_group": self._guard.pid}

        def attach(self, pid: int) -> None:
            """It joined the group as it was spawned."""

        def close(self) -> None:
            if self._guard:
                self._guard.kill()
                self._guard.communicate()
                self._guard = None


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
