"""A plan as `dryRun`, `explain` and the dashboard show it.

`code` is left out of the copy that a trace keeps: `span` points into the trace's own, redacted, code.
"""

from typing import Literal

from pydantic import Field

from dagfuse.models.base import Model, Strategy, optional

NodeType = Literal["task", "loop", "decision", "fork", "join"]
EdgeType = Literal["provides", "sequence", "conditional", "contains", "loop_body"]
TaskType = Literal["mcp_tool", "code_execution"]


class NodeView(Model):
    id: str
    type: NodeType
    position: int
    line: int
    span: tuple[int, int]
    """Start and end in the code as it was sent, counted in code points."""
    code: str | None = optional()
    tool: str | None = optional()
    parent_scope: str | None = optional()
    loop_type: str | None = optional()
    condition: str | None = optional()


class EdgeView(Model):
    source: str = Field(alias="from")
    target: str = Field(alias="to")
    type: EdgeType


class StructureView(Model):
    nodes: list[NodeView]
    edges: list[EdgeView]


class LogicalTaskView(Model):
    id: str
    type: TaskType
    tool: str
    depends_on: list[str]
    code: str | None = optional()


class LogicalView(Model):
    tasks: list[LogicalTaskView]
    layers: list[list[str]]


class PhysicalTaskView(Model):
    id: str
    type: TaskType
    tool: str
    depends_on: list[str]
    fused_from: list[str] | None = optional()
    logical_tools: list[str] | None = optional()
    body_tools: list[str] | None = optional()


class PhysicalView(Model):
    tasks: list[PhysicalTaskView]
    layers: list[list[str]]


class DecisionView(Model):
    """Why the optimizer did, or did not, fuse or overlap something."""

    rule: Literal["fusion", "overlap"]
    tasks: list[str]
    applied: bool
    reason: str


class PlanView(Model):
    strategy: Strategy
    structure: StructureView
    logical: LogicalView
    physical: PhysicalView
    mapping: dict[str, str]
    decisions: list[DecisionView] | None = optional()
