"""A program as a capability: its hash and its parameters."""

from dagfuse.compiler.saved.identity import code_hash
from dagfuse.compiler.saved.parameters import PortableProgram, make_portable, reads_other_args, with_constants

__all__ = ["PortableProgram", "code_hash", "make_portable", "reads_other_args", "with_constants"]
