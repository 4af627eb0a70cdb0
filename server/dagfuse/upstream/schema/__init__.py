"""Reads JSON Schemas and results as types."""
