"""Turns models into what templates draw. Pure: no I/O, no requests."""
