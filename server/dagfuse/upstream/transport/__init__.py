"""Carries JSON-RPC to a server and back: a child process, or HTTP with its logins."""
