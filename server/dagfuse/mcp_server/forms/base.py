"""What the forms of both protocols do for one call of `execute` or `resume`."""

from mcp_types import InputRequiredResult

from dagfuse.mcp_server.forms.form import unrecorded
from dagfuse.models.approval import Answer, Question
from dagfuse.models.reply import Reply
from dagfuse.models.server_form import FormFiller


class Forms:
    """By itself, for a client that is shown none."""

    def __init__(self) -> None:
        self.has_more_to_ask = False
        """The run waits only because this call can hold no further form."""
        self.filler: FormFiller | None = None
        """For the upstream servers' own forms."""
        self._passed_over: str | None = None
        self._complaint: str | None = None

    def pass_over(self, question_id: str) -> None:
        """This call shows no form for it."""
        self._passed_over = question_id

    async def take_answer(self) -> str | None:
        """Before the run. If the call has come back from a form, it records the answer and gives the run's id."""
        return None

    async def ask(self, question: Question) -> Answer | None:
        """During the run."""
        return None

    def conclude(self, reply: Reply) -> InputRequiredResult | None:
        """After the run. It may give a form to send in place of the reply."""
        if self._complaint and reply.approval:
            reply.warnings = [*(reply.warnings or ()), unrecorded(self._complaint)]
        return None
