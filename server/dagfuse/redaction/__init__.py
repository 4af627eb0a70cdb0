"""Finds and masks secrets, for traces, replies and logs alike."""

from dagfuse.redaction.redactor import Redactor, literal_secrets, secrets_in_value

__all__ = ["Redactor", "literal_secrets", "secrets_in_value"]
