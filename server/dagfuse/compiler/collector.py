"""Keeps Python's cycle collector out of the compiler's passes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nearly all that a pass allocates stays alive, so collecting frees nothing, and doubles a long program's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
