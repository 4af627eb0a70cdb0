"""Replies, traces and spans."""
