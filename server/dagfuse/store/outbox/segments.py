"""The outbox's files. A segment is a file of lines that one process appends to, for as long as it holds its lock."""

import contextlib
import hashlib
import os
import secrets
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dagfuse.jsontext import dump, parse
from dagfuse.store.scratch import make_private, scratch_folder

Entry = tuple[str, Any]
"""A kind, and a JSON-able payload for that kind's sink."""


def encode_line(entries: Sequence[Entry]) -> bytes:
    return dump(entries) + b"\n"


def decode_line(line: bytes) -> list[Entry]:
    return [(kind, payload) for kind, payload in parse(line, lenient=True)]


def open_private(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o600)


@dataclass(frozen=True)
class Segment:
    path: Path

    @classmethod
    def all_in(cls, folder: Path) -> list["Segment"]:
        try:
            return [cls(path) for path in folder.iterdir() if path.suffix == ".log"]
        except (FileNotFoundError, NotADirectoryError):
            return []

    @property
    def name(self) -> str:
        return self.path.stem

    def lock(self) -> FileLock:
        return FileLock(self.path.with_suffix(".lock"), blocking=False, thread_local=False)

    def is_sealed(self) -> bool:
        """Its writer has moved on, or died."""
        try:
            with self.lock():
                return True
        except Timeout:
            return False

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def read(self, offset: int, about: int) -> list[bytes]:
        """Whole lines only: the last may be still on its way, or torn by a kill before anybody was told of it."""
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                return [line for line in file.readlines(about) if line.endswith(b"\n")]
        except FileNotFoundError:
            return []

    def sync(self) -> None:
        """With the folders that lead to it, which may be as new as it is. Windows cannot sync a folder."""
        for path in (self.path, *([] if sys.platform == "win32" else self.path.parents[:3])):
            with contextlib.suppress(FileNotFoundError):  # It has been stored meanwhile.
                descriptor = os.open(path, os.O_WRONLY if path == self.path else os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def remove(self) -> bool:
        try:
            for path in (self.path.with_suffix(".lock"), self.path):
                path.unlink(missing_ok=True)
        except PermissionError:  # Windows, while somebody reads it
            return False
        return True


class Folders:
    """Where an outbox keeps its segments: its own folder, and a spare one for when that one's disk is full."""

    def __init__(self, own: Path) -> None:
        self._own = own
        name = f"outbox-{hashlib.sha256(bytes(own.resolve())).hexdigest()[:16]}"
        self._spare = None if sys.platform == "win32" else scratch_folder() / name

    def segments(self) -> list[Segment]:
        """Oldest first."""
        found = Segment.all_in(self._own)
        with contextlib.suppress(OSError):  # What is in somebody else's folder is not ours.
            if self._spare and self._spare.exists():
                make_private(self._spare.parent)
                found += Segment.all_in(self._spare)
        return sorted(found, key=lambda segment: segment.name)

    def start_segment(self, line: bytes) -> "SegmentWriter":
        """In the first folder that takes that line."""
        try:
            for step in (self._own.parent.parent, self._own.parent, self._own):
                step.mkdir(mode=0o700, parents=True, exist_ok=True)
            return SegmentWriter(self._own, line)
        except OSError:
            if self._spare is None:
                raise
        for step in (self._spare.parent, self._spare):
            make_private(step)
        return SegmentWriter(self._spare, line)


class SegmentWriter:
    def __init__(self, folder: Path, first_line: bytes) -> None:
        self.segment = Segment(folder / f"{time.time_ns():020}-{secrets.token_hex(6)}.log")
        self.opened_at = time.monotonic()
        self.size = 0
        self._lock = self.segment.lock()
        self._lock.acquire()  # Before the file exists, so that nobody takes it for a dead writer's.
        try:
            self._file = open_private(self.segment.path)
        except OSError:
            self._lock.release()
            self.segment.remove()
            raise
        try:
            self.write(first_line)
        except OSError:
            self.seal()
            self.segment.remove()
            raise

    def write(self, line: bytes) -> None:
        rest = memoryview(line)
        while rest:
            rest = rest[os.write(self._file, rest) :]
        self.size += len(line)

    def seal(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._file)
        self._lock.release()
