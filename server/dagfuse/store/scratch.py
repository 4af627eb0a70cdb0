"""A folder outside the home, for when the home's path or its disk will not do."""

import os
import stat
from pathlib import Path


def scratch_folder() -> Path:
    """Not under TMPDIR, which may be long, and differs between a desktop client and a shell. POSIX only."""
    return Path(f"/tmp/dagfuse-{os.geteuid()}")


def make_private(folder: Path) -> None:
    """Anybody may have made it first, so one that is there already is checked."""
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private to you. Remove it.")
