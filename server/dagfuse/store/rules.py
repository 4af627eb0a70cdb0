"""The rules that people have saved."""

import hashlib
import json

import asyncpg

from dagfuse.config.rules import Rule
from dagfuse.errors import NotFoundError
from dagfuse.models.rule import RuleKind, SavedRule
from dagfuse.store.database import Database

# The update changes nothing. It makes a rule that is there already come back.
_SAVE = """
    INSERT INTO saved_rule (kind, tool, args, digest, saved_by) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest RETURNING *
"""


class RuleStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def ids(self) -> list[int]:
        async with self._database.connection(urgent=True) as conn:
            return [row["id"] for row in await conn.fetch("SELECT id FROM saved_rule ORDER BY id")]

    async def all(self) -> list[SavedRule]:
        async with self._database.connection(urgent=True) as conn:
            return [_saved(row) for row in await conn.fetch("SELECT * FROM saved_rule ORDER BY id")]

    async def save(self, kind: RuleKind, rules: list[Rule], by: str) -> list[SavedRule]:
        """All or none."""
        saved = []
        async with self._database.connection() as conn, conn.transaction():
            for rule in rules:
                digest = hashlib.sha256(json.dumps([kind, rule.tool, rule.args], sort_keys=True).encode()).hexdigest()
                saved += await conn.fetch(_SAVE, kind, rule.tool, json.dumps(rule.args), digest, by)
        return [_saved(row) for row in saved]

    async def remove(self, rule_id: int) -> SavedRule:
        async with self._database.connection() as conn:
            row = await conn.fetchrow("DELETE FROM saved_rule WHERE id = $1::numeric RETURNING *", rule_id)
        if row is None:
            raise NotFoundError(f"No saved rule has the id {rule_id}. `dagfuse allow` lists them.")
        return _saved(row)


def _saved(row: asyncpg.Record) -> SavedRule:
    return SavedRule.model_validate(dict(row) | {"args": json.loads(row["args"])})
