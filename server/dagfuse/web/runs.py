"""The list of runs, and one run."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from pydantic import BaseModel, Field, field_validator
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dagfuse.app import TraceFilter
from dagfuse.models.trace import TraceStatus, TraceSummary
from dagfuse.web.exchange import as_json, fuse_of, read_query, render
from dagfuse.web.views.run import Position, RunView

Period = Literal["hour", "day", "week", "month"]

_PERIODS: dict[Period, timedelta] = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "month": timedelta(days=30),
}


class RunQuery(BaseModel):
    search: str | None = None
    tool: str | None = None
    status: TraceStatus | None = None
    capability: str | None = None
    within: Period | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: str | None = None
    limit: int = Field(default=50, ge=1, le=500)

    @field_validator("since", "until")
    @classmethod
    def _utc_unless_said(cls, moment: datetime) -> datetime:
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def narrows(self) -> bool:
        return bool(self.model_fields_set - {"before", "limit"})


@dataclass(frozen=True)
class FoundRuns:
    runs: list[TraceSummary]
    next_before: str | None


async def find_runs(request: Request, query: RunQuery) -> FoundRuns:
    starts = [query.since, query.within and datetime.now(UTC) - _PERIODS[query.within]]
    # One more than is shown tells whether there is another page.
    runs = await fuse_of(request).find_traces(
        TraceFilter(
            **query.model_dump(exclude={"within", "since", "limit"}),
            since=max(filter(None, starts), default=None),
            limit=query.limit + 1,
        )
    )
    return FoundRuns(runs[: query.limit], runs[query.limit - 1].trace_id if len(runs) > query.limit else None)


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
        statuses=get_args(TraceStatus),
        periods=_PERIODS,
    )


async def list_json(request: Request) -> Response:
    found = await find_runs(request, read_query(request, RunQuery))
    return as_json({"traces": [run.snake() for run in found.runs], "next_before": found.next_before})


async def run_page(request: Request) -> Response:
    fuse, position = fuse_of(request), read_query(request, Position)
    trace = await fuse.trace(request.path_params["id"])
    run = RunView(trace, await fuse.waiting(trace.trace_id), position)
    return await render(request, "run/page.html", run=run)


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
