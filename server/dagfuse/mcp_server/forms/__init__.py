"""Puts a run's question to the person at the client, as a form.

Before protocol 2026-07-28 the server sends the client a request and waits. From then on it ends the call with
`input_required`, and the client calls again with the answer and the state that it was given.
"""

from dagfuse.mcp_server.forms.base import Forms
from dagfuse.mcp_server.forms.elicitation import Elicitation
from dagfuse.mcp_server.forms.open_forms import OpenForms
from dagfuse.mcp_server.forms.rounds import Rounds

__all__ = ["Elicitation", "Forms", "OpenForms", "Rounds"]
