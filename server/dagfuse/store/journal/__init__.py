"""What a resume needs, and which process may write it."""

from dagfuse.store.journal.store import Claim, Condition, JournalStore, JournalWriter, new_run_id

__all__ = ["Claim", "Condition", "JournalStore", "JournalWriter", "new_run_id"]
