"""The list of runs, and one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from pydantic import BaseModel, Field, field_validator
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dagfuse.app import TraceFilter
from dagfuse.models.approval import Question
from dagfuse.models.reply import Rehearsal
from dagfuse.models.trace import TraceStatus, TraceSummary
from dagfuse.web.exchange import as_json, fuse_of, read_form, read_query, render
from dagfuse.web.views.question import QuestionView
from dagfuse.web.views.run import Position, RunView

Period = Literal["hour", "day", "week", "month"]

_PERIODS: dict[Period, timedelta] = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "month": timedelta(days=30),
}
_ERRORS = {"failed": False, "refused": True}


class RunQuery(BaseModel):
    search: str | None = None
    tool: str | None = None
    status: TraceStatus | Literal["failed", "refused"] | None = None
    """The last two divide `error` between them."""
    capability: str | None = None
    within: Period | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: str | None = None
    after: str | None = None
    limit: int = Field(default=50, ge=1, le=500)

    @field_validator("since", "until")
    @classmethod
    def _utc_unless_said(cls, moment: datetime) -> datetime:
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def narrows(self) -> bool:
        return bool(self.model_fields_set - {"before", "after", "limit"})


@dataclass(frozen=True)
class FoundRuns:
    runs: list[TraceSummary]
    next_before: str | None
    previous_after: str | None


async def find_runs(request: Request, query: RunQuery) -> FoundRuns:
    starts = [query.since, query.within and datetime.now(UTC) - _PERIODS[query.within]]
    refused = _ERRORS.get(query.status or "")
    runs = await fuse_of(request).find_traces(
        TraceFilter(
            **query.model_dump(exclude={"status", "within", "since", "limit"}),
            status=query.status if refused is None else "error",
            refused=refused,
            since=max(filter(None, starts), default=None),
            limit=query.limit + 1,  # one more than is shown tells whether there is another page
        )
    )
    has_more = len(runs) > query.limit
    if query.after and not has_more:
        return await find_runs(request, query.model_copy(update={"after": None}))
    if query.after:
        return FoundRuns(runs[1:], runs[-1].trace_id, runs[1].trace_id)
    older = runs[query.limit - 1].trace_id if has_more else None
    return FoundRuns(runs[: query.limit], older, runs[0].trace_id if runs and query.before else None)


async def list_page(request: Request) -> Response:
    query = read_query(request, RunQuery)
    found = await find_runs(request, query)
    tools = {*fuse_of(request).upstreams.known_tools(), *(tool for run in found.runs for tool in run.tools_used)}
    return await render(
        request,
        "runs.html",
        query=query,
        found=found,
        tools=sorted(tools),
        statuses=[*(name for name in get_args(TraceStatus) if name != "error"), *_ERRORS],
        periods=_PERIODS,
    )


async def list_json(request: Request) -> Response:
    found = await find_runs(request, read_query(request, RunQuery))
    runs = [run.snake() for run in found.runs]
    return as_json({"traces": runs, "next_before": found.next_before, "previous_after": found.previous_after})


async def question_views(request: Request, questions: Sequence[Question]) -> list[QuestionView]:
    if "x-keeps-questions" in request.headers:  # an open page, which draws none of them anew
        return [QuestionView(question) for question in questions]
    offers, form = request.app.state.offers, await read_form(request)
    return [QuestionView(question, await offers.of(question), form) for question in questions]


async def run_page(request: Request, status: int = 200, complaint: str = "") -> Response:
    fuse, position = fuse_of(request), read_query(request, Position)
    trace = await fuse.trace(request.path_params["id"])
    run = RunView(trace, await fuse.waiting(trace.trace_id), position)
    views = await question_views(request, run.questions)
    rehearsal = None
    if trace.status == "rehearsed" and (stored := await fuse.result_json(trace.trace_id)):
        rehearsal = QuestionView.of_rehearsal(trace, Rehearsal.model_validate_json(stored))
    return await render(
        request, "run/page.html", status, run=run, views=views, rehearsal=rehearsal, complaint=complaint
    )


async def run_json(request: Request) -> Response:
    return as_json((await fuse_of(request).trace(request.path_params["id"])).snake())


async def run_code(request: Request) -> Response:
    return PlainTextResponse((await fuse_of(request).trace(request.path_params["id"])).code)


ROUTES = [
    Route("/", list_page),
    Route("/traces/{id}", run_page),
    Route("/traces/{id}/code", run_code),
    Route("/api/traces", list_json),
    Route("/api/traces/{id}", run_json),
]
