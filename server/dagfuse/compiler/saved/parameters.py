"""What a saved program lets its caller change: its top-level literal constants, and the keys of `args`."""

import functools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dagfuse.compiler.parse.origin import Origin
from dagfuse.compiler.parse.source import read_source
from dagfuse.compiler.parse.syntax import Syntax, field, parse_typescript, parts
from dagfuse.compiler.parse.text import Span, Spliced
from dagfuse.compiler.resolve.ending import find_ending
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Function, Symbol
from dagfuse.compiler.saved.identity import bare_code, code_hash
from dagfuse.compiler.saved.literals import NotLiteralError, read_literal, write_literal
from dagfuse.compiler.saved.uses import Uses
from dagfuse.models.capability import Capability, Parameter

# These two say how secrets are taken out of the code, so stored hashes depend on them.
_OWN_ARGS = re.compile(r"\b(?:const|let|var)\s+args\b")
_KEY_AND_NAME = re.compile(r"""[{,]\s*+["']?([\w$-]++)["']?\s*+:\s*+([\w$]++)(?=\s*+[,}])""")


@dataclass(frozen=True, slots=True)
class PortableProgram:
    code: str
    """Where a constant was a secret, it is now read from `args`."""
    hash: str
    constants: Mapping[str, Any]
    """Those that the program does not change, and its secrets."""
    secrets: frozenset[str]
    args_read: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Inputs:
    literals: Mapping[str, Any]
    """The literal constants at the top of the program and of its entry function."""
    changed: frozenset[str]
    spans: Mapping[str, Span]
    """Of each constant's value. A stored capability may also have one of another function as a parameter."""
    args_read: tuple[str | None, ...]
    """None stands for keys that the text does not give away."""


def make_portable(code: str, is_secret: Callable[[str, Any], bool]) -> PortableProgram:
    text = bare_code(code)
    inputs, given_as = _inputs_of(text), _keys_by_name(text)
    literals = inputs.literals.items()
    secrets = frozenset(name for name, value in literals if any(is_secret(k, value) for k in (name, *given_as[name])))
    own_args = secrets and _OWN_ARGS.search(text)
    portable = _replaced(text, {inputs.spans[name]: "undefined" if own_args else f"args.{name}" for name in secrets})
    constants = {name: value for name, value in literals if name in secrets or name not in inputs.changed}
    return PortableProgram(portable, code_hash(portable), constants, secrets, tuple(filter(None, inputs.args_read)))


def changed_constants(code: str) -> frozenset[str]:
    """Such as a list that the program fills. Release 0.1.0 offered these too, so a caller may still give one."""
    return _inputs_of(code).changed


def offered_parameters(capability: Capability) -> list[Parameter]:
    return [
        one
        for one in capability.parameters
        if not (
            one.constant and isinstance(one.default, list | dict) and one.name in changed_constants(capability.code)
        )
    ]


def reads_other_args(code: str, known: Collection[str]) -> bool:
    """Whether it may read a key of `args` that is not among those known."""
    return any(key not in known for key in _inputs_of(code).args_read)


def with_constants(code: str, values: Mapping[str, Any]) -> str:
    spans = _inputs_of(code).spans
    return _replaced(code, {spans[name]: write_literal(values[name]) for name in values.keys() & spans.keys()})


@functools.lru_cache(64)
def _inputs_of(code: str) -> _Inputs:
    """Reads the TypeScript itself, since it is that which is stored."""
    source = read_source(code, sys.maxsize)
    root, origin = parse_typescript(source.text), Origin(source, source.text, None)
    names = Names(root, source.text)
    ending, uses = find_ending(root, names, origin), Uses(names)
    offered = _constants(names, root, *_bodies(ending.entry))
    literals = {}
    for name, (_, value) in offered.items():
        try:
            literals[name] = read_literal(value, source.text)
        except NotLiteralError:
            continue
    containers = (name for name, value in literals.items() if isinstance(value, list | dict))
    changed = frozenset(name for name in containers if uses.is_changed(offered[name][0]))
    declared = _constants(names, *_bodies(*names.functions.values())) | offered
    parameters = ending.entry.parameters if ending.entry else []
    keys = uses.keys_read(names.global_symbol("args"), parameters[0] if parameters and ending.calls_entry else None)
    keys += [None] if parameters else []  # such a function takes whatever it is given
    spans = {name: origin.span(*value.byte_range) for name, (_, value) in declared.items()}
    return _Inputs(literals, changed, spans, tuple(dict.fromkeys(keys)))


def _bodies(*functions: Function | None) -> Iterator[Syntax]:
    return (field(function.syntax, "body") for function in functions if function)


def _constants(names: Names, *blocks: Syntax) -> dict[str, tuple[Symbol, Syntax]]:
    """Each `const` that stands directly in one of the blocks, with its value. Of two with one name, the first."""
    found: dict[str, tuple[Symbol, Syntax]] = {}
    for statement in (statement for block in blocks for statement in parts(block)):
        if statement.type == "lexical_declaration" and statement.children[0].type == "const":
            for declarator in parts(statement):
                symbol, value = names.symbols.get(declarator.start_byte), declarator.child_by_field_name("value")
                if symbol and value:
                    found.setdefault(symbol.name, (symbol, value))
    return found


def _keys_by_name(text: str) -> defaultdict[str, set[str]]:
    """`{ password: pw }` says what `pw` holds."""
    keys = defaultdict(set)
    for key, name in _KEY_AND_NAME.findall(text):
        keys[name].add(key)
    return keys


def _replaced(text: str, replacements: Mapping[Span, str]) -> str:
    """Keeps the number of lines, so that an error still points into the saved code."""
    edits = []
    for (start, end), written in sorted(replacements.items()):
        breaks = "\n" * text.count("\n", start, end)
        # In brackets, a value can neither run into the next line nor be taken for a block.
        edits.append((start, end, f"({written}{breaks})" if breaks else written))
    return Spliced(text, edits).text
