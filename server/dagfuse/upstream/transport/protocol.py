"""The protocol's versions and error codes."""

import importlib.metadata

OWN_VERSION = importlib.metadata.version("dagfuse")
HANDSHAKE_VERSION = "2025-11-25"
OLDER_VERSIONS = ("2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_VERSION = "2026-07-28"

PARSE_ERROR = -32700
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
