"""The dashboard: pages rendered on the server, and the JSON API behind them."""

from dagfuse.web.application import create_app
from dagfuse.web.credentials import sign_in_link, visit_link
from dagfuse.web.guard import LOOPBACK_HOSTS
from dagfuse.web.serving import serve_dashboard

__all__ = ["LOOPBACK_HOSTS", "create_app", "serve_dashboard", "sign_in_link", "visit_link"]
