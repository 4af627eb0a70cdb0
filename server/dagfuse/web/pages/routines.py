"""Routines: the list, one of them, and making one from a capability or a run."""

import contextlib
import hashlib
import json
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from dagfuse.errors import DagfuseError, NotFoundError, StorageError
from dagfuse.models.routine import Program
from dagfuse.models.rule import AllowanceRule
from dagfuse.web.exchange import as_json, fuse_of, read_body, read_form, read_query, render, signed
from dagfuse.web.pages import own_runs
from dagfuse.web.templating import segment
from dagfuse.web.views.source import listing

_PAST_RUNS = 50
_CAPABILITIES_OFFERED = 200


class Source(BaseModel):
    capability: str = ""
    run: str = ""


class Typed(Source):
    name: str = ""
    cron: str = ""
    zone: str = ""
    every: str = ""
    args: str = ""
    allow: str = ""
    approves: str = ""
    """The digest of the code that was shown."""


async def list_page(request: Request) -> Response:
    fuse, source = fuse_of(request), read_query(request, Source)
    if source.capability or source.run:
        typed = Typed(**dict(source), args=json.dumps(await _usual_args(request, source), ensure_ascii=False))
        return await render(request, "routines/new.html", typed=typed, complaint="")
    routines, capabilities = await fuse.routines.list(), await fuse.capabilities.list(limit=_CAPABILITIES_OFFERED)
    return await render(request, "routines/list.html", routines=routines, capabilities=capabilities)


async def list_json(request: Request) -> Response:
    return as_json({"routines": [routine.snake() for routine in await fuse_of(request).routines.list()]})


async def make(request: Request) -> Response:
    """Rehearses and shows it. The form of that page comes here again, and approves what was shown."""
    routines, typed = fuse_of(request).routines, await read_body(request, Typed)
    try:
        program = await _program(request, typed)
        draft = await routines.draft(
            typed.name.strip(),
            program,
            cron=typed.cron.strip() or None,
            zone=typed.zone.strip() or None,
            every=typed.every.strip() or None,
            allow=_rules(typed.allow) if typed.allow.strip() else None,
        )
        digest = hashlib.sha256(ascii((draft.program.code, sorted(draft.program.capabilities))).encode()).hexdigest()
        if typed.approves == digest:
            await routines.add(draft, signed(request))
            return _to_page(draft.name)
    except StorageError:
        raise
    except DagfuseError as error:
        return await render(request, "routines/new.html", 400, typed=typed, complaint=str(error))
    shown = routines.masked(draft.program)
    return await render(
        request,
        "routines/draft.html",
        typed=typed,
        draft=draft,
        digest=digest,
        rules=_rules_text(draft.allowance),
        program=shown,
        listing=listing(shown.code),
    )


async def routine_page(request: Request, status: int = 200, complaint: str = "") -> Response:
    routines = fuse_of(request).routines
    routine = await routines.get(request.path_params["name"], _PAST_RUNS)
    program = await routines.masked_program(routine)
    return await render(
        request,
        "routines/one.html",
        status,
        routine=routine,
        program=program,
        listing=listing(program.code),
        rules=(await read_form(request)).get("allow") or _rules_text(routine.allowance),
        complaint=complaint,
    )


async def run_now(request: Request) -> Response:
    trace_id = await own_runs.start_routine(request, request.path_params["name"])
    return RedirectResponse(f"/traces/{trace_id}", 303)


async def pause(request: Request) -> Response:
    return _to_page((await fuse_of(request).routines.pause(request.path_params["name"])).name)


async def unpause(request: Request) -> Response:
    return _to_page((await fuse_of(request).routines.unpause(request.path_params["name"])).name)


async def allow(request: Request) -> Response:
    try:
        rules = _rules((await read_form(request)).get("allow", ""))
        return _to_page((await fuse_of(request).routines.allow(request.path_params["name"], rules)).name)
    except (StorageError, NotFoundError):
        raise
    except DagfuseError as error:
        return await routine_page(request, 400, str(error))


async def remove(request: Request) -> Response:
    with contextlib.suppress(NotFoundError):  # a second click, or another tab
        await fuse_of(request).routines.remove(request.path_params["name"])
    return RedirectResponse("/routines", 303)


async def _usual_args(request: Request, source: Source) -> dict[str, Any]:
    fuse = fuse_of(request)
    if source.capability:
        parameters = (await fuse.capabilities.get(source.capability)).parameters
        args = {parameter.name: parameter.default for parameter in parameters}
    else:
        given = (await fuse.trace(source.run)).args
        args = given if isinstance(given, dict) else {}
    return {name: value for name, value in args.items() if name != "dueAt"}


async def _program(request: Request, typed: Typed) -> Program:
    routines, args = fuse_of(request).routines, _parsed("args", typed.args.strip() or "{}")
    if not isinstance(args, dict):
        raise DagfuseError('args must be a JSON object, such as {"limit": 10}.')
    if typed.capability:
        return await routines.program_of_capability(typed.capability, args)
    return await routines.program_of_run(typed.run, args)


def _rules(text: str) -> list[object]:
    rules = _parsed("The allowance", text)
    return rules if isinstance(rules, list) else [rules]


def _rules_text(allowance: list[AllowanceRule]) -> str:
    return "[" + ",\n ".join(json.dumps(rule.camel()) for rule in allowance) + "]"


def _parsed(what: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DagfuseError(f"{what} is not JSON: {error}.") from None


def _to_page(name: str) -> Response:
    return RedirectResponse(f"/routines/{segment(name)}", 303)


ROUTES = [
    Route("/routines", list_page),
    Route("/routines", make, methods=["POST"]),
    Route("/routines/{name}", routine_page),
    Route("/routines/{name}/run", run_now, methods=["POST"]),
    Route("/routines/{name}/pause", pause, methods=["POST"]),
    Route("/routines/{name}/unpause", unpause, methods=["POST"]),
    Route("/routines/{name}/allow", allow, methods=["POST"]),
    Route("/routines/{name}/remove", remove, methods=["POST"]),
    Route("/api/routines", list_json),
]
