"""Starts a child in a process group, on whichever event loop the embedding program has."""

import asyncio
import os
import sys
from functools import partial
from typing import Any


def in_process_group(group: int) -> dict[str, Any]:
    """Options for `subprocess_exec`. Group 0 is a new one."""
    if sys.platform == "win32" or isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop):
        return {"process_group": group}
    return {"preexec_fn": partial(os.setpgid, 0, group)}  # uvloop knows no other way
