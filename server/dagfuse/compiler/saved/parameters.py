"""What a saved program lets its caller change: its top-level literal constants, and the keys of `args`."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dagfuse.compiler.parse.syntax import FUNCTIONS, Syntax, field, parse_typescript, parts, text_of
from dagfuse.compiler.saved.identity import bare_code, code_hash, tree_hash
from dagfuse.compiler.saved.literals import NotLiteralError, read_literal, write_literal

_FUNCTIONS = FUNCTIONS | {"function_declaration"}
_LEADS_TO_A_FUNCTION = frozenset(
    {"expression_statement", "return_statement", "export_statement", "await_expression"}
    | {"call_expression", "member_expression", "parenthesized_expression", "unary_expression"}
)
_ARGS_KEY = re.compile(r"""(?<![\w$.])args\s*(?:\??\.\s*([\w$]+)|(?:\?\.)?\[\s*["']([^"'\\\n]+)["']\s*\])""")
_ARGS_PATTERN = re.compile(r"\{([^{}]*)\}\s*(?::[^=;]*)?=\s*args\b(?!\s*[.\[])")
_OWN_ARGS = re.compile(r"\b(?:const|let|var)\s+args\b")
_ARGS = re.compile(r"(?<![\w$.])args\b")
_KEY_AND_NAME = re.compile(r"""[{,]\s*+["']?([\w$-]++)["']?\s*+:\s*+([\w$]++)(?=\s*+[,}])""")
_PATTERN_KEY = re.compile(r"(?:^|,)\s*([\w$]+)")


@dataclass(frozen=True, slots=True)
class PortableProgram:
    code: str
    """Where a constant was a secret, it is now read from `args`."""
    hash: str
    constants: Mapping[str, Any]
    secrets: frozenset[str]
    """Which of the constants are."""
    args_read: tuple[str, ...]


def make_portable(code: str, is_secret: Callable[[str, Any], bool]) -> PortableProgram:
    text = bare_code(code)
    root = parse_typescript(text)
    constants, secrets = {}, {}
    declared, given_as = _constants(root, text), _keys_by_name(text)
    for name, value in declared.items():
        try:
            constants[name] = read_literal(value, text)
        except NotLiteralError:
            continue
        if any(is_secret(key, constants[name]) for key in (name, *given_as[name])):
            secrets[name] = "undefined" if _OWN_ARGS.search(text) else f"args.{name}"
    args_read = [found[1] or found[2] for found in _ARGS_KEY.finditer(text)]
    args_read += [key for found in _ARGS_PATTERN.finditer(text) for key in _PATTERN_KEY.findall(found[1])]
    portable = _replaced(text, {declared[name]: written for name, written in secrets.items()})
    digest = code_hash(portable) if secrets else tree_hash(root, text)
    return PortableProgram(
        portable, digest, constants, frozenset(secrets), () if "args" in declared else tuple(args_read)
    )


@functools.lru_cache(64)
def takes_any_args(code: str) -> bool:
    """Whether it may read keys of `args` that its text does not give away."""
    entry = _entry(parts(parse_typescript(code)), code)
    parameters = entry and (entry.child_by_field_name("parameters") or entry.child_by_field_name("parameter"))
    if parameters and (parameters.type == "identifier" or parts(parameters)):
        return True
    named = len(_ARGS_KEY.findall(code)) + sum("..." not in pattern for pattern in _ARGS_PATTERN.findall(code))
    return not _OWN_ARGS.search(code) and len(_ARGS.findall(code)) > named


def with_constants(code: str, values: Mapping[str, Any]) -> str:
    if not values:
        return code
    declared = _constants(parse_typescript(code), code)
    return _replaced(code, {declared[name]: write_literal(values[name]) for name in values.keys() & declared.keys()})


def _keys_by_name(text: str) -> defaultdict[str, set[str]]:
    """`{ password: pw }` says what `pw` holds."""
    keys = defaultdict(set)
    for key, name in _KEY_AND_NAME.findall(text):
        keys[name].add(key)
    return keys


def _replaced(text: str, replacements: Mapping[Syntax, str]) -> str:
    """Keeps the number of lines, so that an error still points into the saved code."""
    for node in sorted(replacements, key=lambda node: node.start_byte, reverse=True):
        breaks = "\n" * text_of(node, text).count("\n")
        # In brackets, a value can neither run into the next line nor be taken for a block.
        written = f"({replacements[node]}{breaks})" if breaks else replacements[node]
        text = text[: node.start_byte] + written + text[node.end_byte :]
    return text


def _constants(root: Syntax, text: str) -> dict[str, Syntax]:
    """The value of each `const` at the top level, or at the top of the function that a wrapped form runs."""
    statements = parts(root)
    if (entry := _entry(statements, text)) and (body := field(entry, "body")).type == "statement_block":
        statements += parts(body)
    found: dict[str, Syntax] = {}
    for name, value in _declared(statements, text):
        found.setdefault(name, value)
    return found


def _declared(statements: list[Syntax], text: str) -> Iterator[tuple[str, Syntax]]:
    for statement in statements:
        declaration = statement.child_by_field_name("declaration") or statement
        if declaration.type == "lexical_declaration" and declaration.children[0].type == "const":
            for declarator in parts(declaration):
                name, value = declarator.child_by_field_name("name"), declarator.child_by_field_name("value")
                if name and value and name.type == "identifier":
                    yield text_of(name, text), value


def _entry(statements: list[Syntax], text: str) -> Syntax | None:
    """The function that the last statement is, exports or calls."""
    if not statements:
        return None
    named = {name: value for name, value in _declared(statements, text) if value.type in _FUNCTIONS}
    for statement in statements:
        declaration = statement.child_by_field_name("declaration") or statement
        if declaration.type == "function_declaration":
            named[text_of(field(declaration, "name"), text)] = declaration
    node = statements[-1]
    is_default_export = any(child.type == "default" for child in node.children)
    while node.type in _LEADS_TO_A_FUNCTION and parts(node):
        node = parts(node)[0]
    if node.type == "identifier":
        return named.get(text_of(node, text))
    if node.type in FUNCTIONS or is_default_export:
        return node if node.type in _FUNCTIONS else None
    if len(named) == len(statements):  # nothing but functions
        return named.get("main") if len(named) > 1 else next(iter(named.values()))
    return None
