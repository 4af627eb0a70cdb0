"""Rehearsal: a second sandbox runs ahead of the program, sends no write, and says which are coming."""
