"""What a data folder says about the server that runs on it, and how to reach that server."""

import contextlib
import errno
import hashlib
import re
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from dagfuse.store.scratch import make_private, scratch_folder

PID_FILE = "postmaster.pid"
SOCKET_PORT = 5432
_SOCKET = f".s.PGSQL.{SOCKET_PORT}"
# macOS allows a socket's path 103 bytes. Drivers read commas, colons and more as syntax.
_USABLE_SOCKET_FOLDER = re.compile(r"[\w./-]{1,88}", re.ASCII)


@dataclass(frozen=True)
class Postmaster:
    data: Path
    pid: int
    port: int
    state: str

    @classmethod
    def of(cls, data: Path) -> "Postmaster | None":
        """The one that the folder names, which may be long dead."""
        try:
            lines = (data / PID_FILE).read_text(errors="replace").splitlines()
            return cls(data, abs(int(lines[0])), int(lines[3]), "".join(lines[7:8]).strip())
        except (FileNotFoundError, IndexError, ValueError):
            return None

    def is_ready(self) -> bool:
        if self.state != "ready":
            return False
        if sys.platform == "win32":
            return self.process() is not None
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            # A frozen server's queue fills up. It is still there, and no other can be started.
            return probe.connect_ex(str(socket_folder(self.data) / _SOCKET)) in (0, errno.EAGAIN)

    def process(self) -> psutil.Process | None:
        """After a reboot the pid may be anybody's, even another PostgreSQL's."""
        try:
            process = psutil.Process(self.pid)
            if not process.name().startswith("postgres") or process.status() == psutil.STATUS_ZOMBIE:
                return None
            try:
                ours = self.data.samefile(process.cwd())
            except psutil.AccessDenied:
                ours = sys.platform == "win32" or process.uids().real == self.data.stat().st_uid
        except (psutil.Error, OSError):
            return None
        return process if ours else None


def clear_stale_locks(data: Path) -> bool:
    """False if a server may be alive. PostgreSQL's shared memory still keeps a new one from a dead one's children."""
    if postmaster := Postmaster.of(data):
        if postmaster.process():
            return False
    else:
        with contextlib.suppress(FileNotFoundError):
            if abs(time.time() - (data / PID_FILE).stat().st_mtime) < 2:  # still being written
                return False
    for name in (PID_FILE, f"{_SOCKET}.lock"):
        (data / name).unlink(missing_ok=True)
    return True


def remove_socket_link(data: Path) -> None:
    if (link := socket_folder(data)) != data:
        link.unlink(missing_ok=True)


def socket_folder(data: Path) -> Path:
    """The socket is in the data folder. Where that path will not do, clients go through a short link to it."""
    if _USABLE_SOCKET_FOLDER.fullmatch(str(data)):
        return data
    links = scratch_folder()
    make_private(links)
    link = links / hashlib.sha256(bytes(data)).hexdigest()[:16]
    with contextlib.suppress(FileExistsError):
        link.symlink_to(data)
    return link
