"""Ends dagfuse's children after `kill -9`, when it can do nothing itself. Windows has windows_job.py instead."""

import os
import subprocess


class Watchdog:
    """A shell that runs `command` once its pipe from us closes, which happens however we end.

    It leads a process group, which our children can join unless it has a session of its own.
    """

    def __init__(self, command: str, *, own_session: bool) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; {command}", "dagfuse-watchdog"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            cwd="/",
            start_new_session=own_session,
            process_group=None if own_session else 0,
        )
        self.group = self._shell.pid

    @property
    def is_alive(self) -> bool:
        return self._shell.poll() is None

    def dismiss(self) -> None:
        """Ends it without running its command."""
        with self._shell:
            self._shell.kill()
