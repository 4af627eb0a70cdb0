"""What waits for a person, and their answer."""

import contextlib

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from dagfuse.errors import NotFoundError
from dagfuse.models.approval import Answer
from dagfuse.web.exchange import as_json, fuse_of, problem, read_body, read_query, render, signed, wants_json
from dagfuse.web.views.paging import page_of
from dagfuse.web.views.run import RunView

_QUESTIONS_PER_PAGE = 10


class PageQuery(BaseModel):
    page: int = 1


class Decision(BaseModel):
    question_id: str = Field(pattern=r"^[\w-]+$")
    """Required, so that an answer counts only for the question that was read."""
    approve: bool
    rest_of_run: bool = False


async def list_page(request: Request) -> Response:
    fuse = fuse_of(request)
    page = page_of(await fuse.waiting(), read_query(request, PageQuery).page, _QUESTIONS_PER_PAGE)
    runs = {}
    for question in page.entries:
        # A question can be answered without its plan.
        with contextlib.suppress(NotFoundError):
            runs[question.trace_id] = RunView(await fuse.trace(question.trace_id), [question])
    return await render(request, "approvals.html", page=page, runs=runs)


async def list_json(request: Request) -> Response:
    return as_json({"questions": [question.snake() for question in await fuse_of(request).waiting()]})


async def answer(request: Request) -> Response:
    decision = await read_body(request, Decision)
    given = Answer(
        approve=decision.approve,
        rest_of_run=decision.approve and decision.rest_of_run,
        by=signed(request),
    )
    try:
        question = await fuse_of(request).answer(request.path_params["id"], given, decision.question_id)
    except NotFoundError as error:
        return await problem(request, 409, f"This answer was not recorded. {error}")
    if wants_json(request):
        return as_json({"question": question.snake(), "answer": given.snake()})
    return RedirectResponse(f"/traces/{question.trace_id}", 303)


ROUTES = [
    Route("/approvals", list_page),
    Route("/traces/{id}/answer", answer, methods=["POST"]),
    Route("/api/approvals", list_json),
    Route("/api/traces/{id}/answer", answer, methods=["POST"]),
]
