"""Runs programs in permissionless Deno processes, in lock step with the host."""

from dagfuse.deno.messages import (
    CallRequest,
    Derivation,
    Event,
    Failure,
    Look,
    Obstacle,
    Prepared,
    Probe,
    Rejected,
    Resolved,
    Scouting,
    Sight,
    StandIn,
    Start,
    Step,
    TimerFired,
)
from dagfuse.deno.pool import SandboxPool
from dagfuse.deno.process import SuddenDeathError
from dagfuse.deno.sandbox import Sandbox

__all__ = [
    "CallRequest",
    "Derivation",
    "Event",
    "Failure",
    "Look",
    "Obstacle",
    "Prepared",
    "Probe",
    "Rejected",
    "Resolved",
    "Sandbox",
    "SandboxPool",
    "Scouting",
    "Sight",
    "StandIn",
    "Start",
    "Step",
    "SuddenDeathError",
    "TimerFired",
]
