"""How a program ends: its implicit result, and the function that a wrapped form has its work in."""

import re
from dataclasses import dataclass

from dagfuse.compiler.parse.origin import Origin
from dagfuse.compiler.parse.syntax import (
    DECLARATIONS,
    FUNCTION_DECLARATIONS,
    FUNCTIONS,
    LOOPS,
    Syntax,
    field,
    link_key,
    parts,
    text_of,
    unchain,
    unwrap,
)
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Function, Symbol, bound_names

_ENUM = re.compile(r"(?:export\s+)?(?:const\s+)?(?:enum|namespace)\s+[\w$]")
_PROPERTY_ASSIGNMENT = re.compile(r"[\w$]+\.[\w$]+\s*=")


@dataclass(frozen=True, slots=True)
class Ending:
    returned: Syntax | None = None
    """The last statement's expression, if that is the result."""
    appended: str | None = None
    """Else an expression that gives it, once the last statement has run."""
    variables: tuple[str, ...] | None = None
    """Else the top-level variables that make it up."""
    entry: Function | None = None
    """Runs once, as the last thing that the program does, so its body is planned like the top level."""
    calls_entry: bool = False
    """The program does not call `entry` itself: the result is a call of `returned` or `appended`."""


def find_ending(root: Syntax, names: Names | None, origin: Origin) -> Ending:
    """`names` is None for a tree with errors, of which only a sound last statement is trusted."""
    text = origin.javascript
    statements = [part for part in parts(root) if part.type != "empty_statement" and not _is_enum(part, origin)]
    if names and (export := names.top.symbols.get(origin.source.default_export or "")):
        if wrapped := _exported_entry(export, names):
            return wrapped
        if export.value and export.value.type == "identifier":
            statements = [part for part in statements if export.declared_at not in range(*part.byte_range)]
    last = next((part for part in reversed(statements) if part.type not in FUNCTION_DECLARATIONS), None)
    if names and (wrapped := _uncalled_entry(statements, names)):
        return wrapped
    if names is None and (wrapped := _unparsed_entry(statements, origin)):
        return wrapped
    if last is None or (names is None and not _is_sound_ending(root, last)):
        return Ending()
    if last.type == "expression_statement":
        expression = parts(last)[0]
        return Ending(returned=expression, entry=_called_entry(expression, names) if names else None)
    if last.type == "return_statement" and names and parts(last):
        return Ending(entry=_called_entry(parts(last)[0], names))
    if last.type in DECLARATIONS:
        return Ending(appended=next(reversed(_declared(last, text)), None))
    while last.type == "labeled_statement":
        last = field(last, "body")
    if last.type not in LOOPS:
        return Ending()
    if names is None:
        sound = (part for part in statements if part.type in DECLARATIONS and not part.has_error)
        return Ending(variables=tuple(name for part in sound for name in _declared(part, text)))
    symbols = sorted(names.top.symbols.values(), key=lambda symbol: symbol.declared_at)
    return Ending(variables=tuple(symbol.name for symbol in symbols if symbol.is_variable))


def _declared(declaration: Syntax, text: str) -> list[str]:
    patterns = (field(declarator, "name") for declarator in parts(declaration))
    return [text_of(name, text) for pattern in patterns for name, _ in bound_names(pattern, text)[0]]


def _is_sound_ending(root: Syntax, last: Syntax) -> bool:
    """An error after a statement may hide the real last one, and an error just before it may be the head of a loop."""
    pieces = [piece for piece in root.children if piece.type != "comment"]
    place = pieces.index(last)
    if root.is_error or any(piece.has_error for piece in pieces[place:]):
        return False
    before = pieces[place - 1] if place else last
    while before.has_error and not before.is_error and before.child_count:
        before = before.children[-1]
    return not before.has_error


def _unparsed_entry(statements: list[Syntax], origin: Origin) -> Ending | None:
    """A lone function, or a default export, is still called when its inside cannot be read."""
    only = statements[0] if len(statements) == 1 else None
    if only and only.type == "expression_statement" and unwrap(parts(only)[0]).type in FUNCTIONS:
        return Ending(returned=parts(only)[0], calls_entry=True)
    name = origin.source.default_export
    if only and only.type == "function_declaration":
        name = text_of(field(only, "name"), origin.javascript)
    return Ending(appended=f'typeof {name}==="function"?{name}(args):{name}') if name else None


def _is_enum(statement: Syntax, origin: Origin) -> bool:
    """An enum is a type declaration, though it has become a variable and a call by now."""
    return origin.reformatted and bool(_ENUM.match(origin.source.code, origin.offset(statement.start_byte)))


def _plannable(function: Function | None) -> Function | None:
    return None if function is None or function.is_generator else function


def _exported_entry(export: Symbol, names: Names) -> Ending | None:
    """None if the program runs its exported function itself, which must then not run again."""
    alias = export.value if export.value and export.value.type == "identifier" else None  # export default main
    symbol = names.symbols[alias.start_byte] if alias else export
    if symbol.function is None:
        return Ending(appended=export.name) if alias or not symbol.references else None
    if symbol.references == (1 if alias else 0):
        return Ending(appended=export.name, entry=_plannable(symbol.function), calls_entry=True)
    return None if symbol in _reached(names, alias) else Ending(appended=export.name, calls_entry=True)


def _reached(names: Names, ignored: Syntax | None) -> set[Symbol]:
    """The top-level functions that the code between them may run, however indirectly."""
    functions = {symbol: symbol.function for symbol in names.top.symbols.values() if symbol.function}
    bodies = [range(*function.syntax.byte_range) for function in functions.values()]
    pending = [
        symbol
        for offset, symbol in names.symbols.items()
        if symbol in functions
        and offset not in (symbol.declared_at, ignored and ignored.start_byte)
        and not _PROPERTY_ASSIGNMENT.match(names.text, offset)
        and not any(offset in body for body in bodies)
    ]
    reached: set[Symbol] = set()
    while pending:
        if (symbol := pending.pop()) in functions and symbol not in reached:
            reached.add(symbol)
            pending += functions[symbol].uses
    return reached


def _uncalled_entry(statements: list[Syntax], names: Names) -> Ending | None:
    """A lone function, or a `main` among nothing but functions."""
    work = [part for part in statements if part.type != "expression_statement" or parts(part)[0].type != "string"]
    if len(work) == 1 and work[0].type == "expression_statement":
        expression = parts(work[0])[0]
        function = _plannable(names.functions.get(unwrap(expression).id))
        return Ending(returned=expression, entry=function, calls_entry=True) if function else None
    symbols = names.top.symbols
    symbol = next(iter(symbols.values())) if len(symbols) == 1 else symbols.get("main")
    if symbol is None or not _plannable(symbol.function) or not all(each.function for each in symbols.values()):
        return None
    if any(part.type not in FUNCTION_DECLARATIONS and part.type not in DECLARATIONS for part in work):
        return None
    return Ending(appended=symbol.name, entry=None if symbol.references else symbol.function, calls_entry=True)


def _call_at_root(expression: Syntax, text: str) -> Syntax | None:
    """The callee in `f()`, `await f()` or `f().catch(…)`."""
    expression = unwrap(expression)
    if expression.type in ("await_expression", "unary_expression"):
        expression = unwrap(parts(expression)[0])
    base, links = unchain(expression)
    if not links or links[0].type != "call_expression":
        return None
    handlers = (
        link.type == "call_expression" or link_key(link, text) in ("then", "catch", "finally") for link in links
    )
    return unwrap(base) if all(handlers) else None


def _called_entry(expression: Syntax, names: Names) -> Function | None:
    """An IIFE, or a function that nothing but this call refers to."""
    callee = _call_at_root(expression, names.text)
    if callee is None:
        return None
    if callee.type in FUNCTIONS:
        return None if _is_recursive(callee, names) else _plannable(names.functions[callee.id])
    symbol = names.symbols.get(callee.start_byte) if callee.type == "identifier" else None
    return _plannable(symbol.function) if symbol and symbol.references == 1 else None


def _is_recursive(function: Syntax, names: Names) -> bool:
    name = function.child_by_field_name("name")
    return name is not None and names.symbols[name.start_byte].references > 0
