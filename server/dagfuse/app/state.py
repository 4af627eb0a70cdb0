"""What programs keep in `mcp.state`, as a person looks after it."""

import builtins
import json
from typing import Any

from dagfuse.errors import NotFoundError
from dagfuse.models.state import StateEntry
from dagfuse.previews import preview
from dagfuse.store import Store


class SharedState:
    def __init__(self, store: Store) -> None:
        self._state, self._redactor = store.shared_state, store.redactor

    async def list(self, prefix: str = "", limit: int | None = None, offset: int = 0) -> builtins.list[StateEntry]:
        """In the order of their keys."""
        return [
            StateEntry(
                key=row["key"],
                value=self._shown(row["key"], row["value_json"]),
                bytes=len(row["value_json"].encode()),
                changed_at=row["changed_at"],
                trace_id=row["trace_id"],
            )
            for row in await self._state.list(prefix, limit, offset)
        ]

    async def get(self, key: str) -> Any:
        """The whole value, with nothing masked."""
        if (value_json := await self._state.get(key)) is None:
            raise _no_such(key)
        return json.loads(value_json)

    async def delete(self, key: str) -> None:
        if not await self._state.delete(key, is_prefix=False):
            raise _no_such(key)

    async def clear(self, prefix: str = "") -> int:
        """Deletes every key that starts so, and gives how many there were."""
        return await self._state.delete(prefix, is_prefix=True)

    def _shown(self, key: str, value_json: str) -> Any:
        return preview(self._redactor.masked({"key": key, "value": json.loads(value_json)})["value"])


def _no_such(key: str) -> NotFoundError:
    return NotFoundError(f"mcp.state has no key {key[:140]!r}. `dagfuse state` lists them.")
