"""Which servers may run a routine. Those that share a database may have other configs, where `mail` is another one."""

import hashlib
import json
from collections.abc import Iterable

from dagfuse.config import Config
from dagfuse.models.routine import Routine

_IDENTITY = {"command", "args", "env", "cwd", "url", "headers"}


def fingerprints(config: Config, servers: Iterable[str]) -> dict[str, str]:
    entries = {name: config.mcp_servers[name] for name in servers if name in config.mcp_servers}
    return {
        name: hashlib.sha256(json.dumps(entry.model_dump(include=_IDENTITY), sort_keys=True).encode()).hexdigest()
        for name, entry in entries.items()
        if not entry.disabled
    }


def belongs_to(routine: Routine, config: Config, config_file: str | None) -> bool:
    """It does to the file that it was approved with, however that is edited, and to any with the very same servers."""
    if config_file is not None and config_file == routine.config_file:
        return True
    return fingerprints(config, routine.servers) == routine.servers
