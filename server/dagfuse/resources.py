"""Where dagfuse keeps users' data, and where it finds the folders that ship with it."""

import os
from pathlib import Path
from typing import Literal

import platformdirs

_PACKAGE = Path(__file__).resolve().parent


def home() -> Path:
    given = os.environ.get("DAGFUSE_HOME")
    return Path(given).expanduser().absolute() if given else platformdirs.user_data_path("dagfuse", appauthor=False)


def cache() -> Path:
    """Holds downloads that can be fetched again, shared by every home."""
    return platformdirs.user_cache_path("dagfuse", appauthor=False)


def shipped(folder: Literal["sandbox", "migrations"]) -> Path:
    """A wheel holds the folder inside the package; a checkout, at its top."""
    packaged = _PACKAGE / f"_{folder}"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / folder
