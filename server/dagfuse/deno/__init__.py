"""Runs programs in permissionless Deno processes, in lock step with the host."""

from dagfuse.deno.messages import (
    Call,
    Event,
    Failure,
    Prefetch,
    Prepared,
    Probe,
    Rejected,
    Resolved,
    Start,
    Step,
    TimerFired,
)
from dagfuse.deno.pool import SandboxPool
from dagfuse.deno.process import SuddenDeathError
from dagfuse.deno.sandbox import Sandbox

__all__ = [
    "Call",
    "Event",
    "Failure",
    "Prefetch",
    "Prepared",
    "Probe",
    "Rejected",
    "Resolved",
    "Sandbox",
    "SandboxPool",
    "Start",
    "Step",
    "SuddenDeathError",
    "TimerFired",
]
