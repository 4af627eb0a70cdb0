"""Text in, plan out. Pure: no I/O and no async. docs/planning.md explains the passes."""

from dagfuse.compiler.dag import PhysicalTask
from dagfuse.compiler.messages import clean_message
from dagfuse.compiler.nodes import CallSite, Node, ToolFacts
from dagfuse.compiler.path import CalledTool, executed_path
from dagfuse.compiler.plan import Plan, build_plan
from dagfuse.compiler.program import Program, analyse
from dagfuse.compiler.source import Source, read_source

__all__ = [
    "CallSite",
    "CalledTool",
    "Node",
    "PhysicalTask",
    "Plan",
    "Program",
    "Source",
    "ToolFacts",
    "analyse",
    "build_plan",
    "clean_message",
    "executed_path",
    "read_source",
]
