"""Text in, plan out. It does no I/O. docs/planning.md explains the passes."""

from dagfuse.compiler.build.nodes import CallSite, Node, ToolFacts
from dagfuse.compiler.build.program import Program, analyse
from dagfuse.compiler.likely_mistakes import calls_taken_for_data, rounded_literals
from dagfuse.compiler.offload import offload
from dagfuse.compiler.optimize.dag import PhysicalTask
from dagfuse.compiler.parse.source import Source, read_source
from dagfuse.compiler.path import CalledTool, executed_path
from dagfuse.compiler.plan import Plan, build_plan, clean_message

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
    "calls_taken_for_data",
    "clean_message",
    "executed_path",
    "offload",
    "read_source",
    "rounded_literals",
]
