"""How a routine stands, from its latest runs: what a server should do, and what a person should know. No I/O."""

from datetime import datetime, timedelta
from typing import Literal

from dagfuse.models.routine import Routine, RoutineRun, Trouble

FAILURES_TO_PAUSE = 5
_MOST_RESUMES = 10
"""A run may itself be what brings its server down."""
_OVERDUE = timedelta(minutes=2)
_MESSAGE_CHARS = 300

Stage = Literal["ok", "failed", "refused", "running", "waiting", "answered", "cut off"]
UNFINISHED: tuple[Stage, ...] = ("running", "waiting", "answered", "cut off")
Step = Literal["start", "resume", "pause"]


def stage_of(run: RoutineRun) -> Stage:
    if run.status == "ok" or run.status == "running":
        return run.status
    if run.refused:
        return "refused"
    if not run.resumable:
        return "failed"
    if run.status == "waiting":
        return "answered" if run.answered else "waiting"
    return "cut off" if _was_cut_off(run) and run.resumes < _MOST_RESUMES else "failed"


def unfinished_run(routine: Routine) -> RoutineRun | None:
    return next((run for run in routine.runs[:1] if stage_of(run) in UNFINISHED), None)


def next_step(routine: Routine, now: datetime) -> Step | None:
    if run := unfinished_run(routine):
        stage = stage_of(run)
        return "resume" if stage == "answered" or (stage == "cut off" and not routine.paused) else None
    if routine.paused or routine.next_due_at is None:
        return None
    if _failures_in_a_row(routine) >= FAILURES_TO_PAUSE:
        return "pause"
    return "start" if routine.next_due_at <= now else None


def trouble_of(routine: Routine, now: datetime) -> Trouble | None:
    """A failure shows until a later run has ended otherwise, or a person has paused or unpaused the routine."""
    name, unfinished = routine.name, unfinished_run(routine)
    if unfinished and stage_of(unfinished) == "waiting":
        message = f"Routine {name} waits for a person, and starts no other run until it has an answer."
        return Trouble(routine=name, kind="waiting", message=message, trace_id=unfinished.trace_id)
    if routine.paused == "by a person":
        return None
    if failures := _failures_in_a_row(routine):
        failed = next(run for run in routine.runs if run is not unfinished)
        if routine.paused:
            message = f"Routine {name} has paused itself after {failures} failures in a row: {why_failed(failed)}"
            return Trouble(routine=name, kind="paused", message=message, trace_id=failed.trace_id)
        message = f"Routine {name} failed: {why_failed(failed)}"
        return Trouble(routine=name, kind="failed", message=message, trace_id=failed.trace_id)
    is_late = routine.next_due_at is not None and now - routine.next_due_at > _OVERDUE
    if is_late and not routine.paused and not (unfinished and stage_of(unfinished) == "running"):
        config = routine.config_file or "its servers"
        message = f"Routine {name} is overdue. It runs only while a `dagfuse serve` with {config} does."
        return Trouble(routine=name, kind="overdue", message=message)
    return None


def why_failed(run: RoutineRun) -> str:
    if run.error:
        message = " ".join(run.error.message.split())
        return message if len(message) <= _MESSAGE_CHARS else message[:_MESSAGE_CHARS] + "…"
    return "Nobody answered its question in time." if run.status == "waiting" else "It was cut off, and not resumed."


def _was_cut_off(run: RoutineRun) -> bool:
    """By no fault of its own. Whoever cancels a run that they started by hand means it to stop."""
    kind = run.error.kind if run.error else None
    return run.status == "interrupted" or kind == "storage" or (kind == "cancelled" and not run.by_hand)


def _failures_in_a_row(routine: Routine) -> int:
    ended = routine.runs[1:] if unfinished_run(routine) else routine.runs
    counts = [stage_of(run) == "failed" and run.started_at >= routine.active_since for run in ended]
    return [*counts, False].index(False)
