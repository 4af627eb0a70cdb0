"""A program as a capability: its hash and its parameters."""
