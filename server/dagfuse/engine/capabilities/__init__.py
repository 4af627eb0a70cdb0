"""Saved programs: calling one, and deciding what is saved."""
