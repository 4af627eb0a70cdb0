"""How a program ends: its implicit result, and the function that a wrapped form has its work in."""

import re
from dataclasses import dataclass, replace

from dagfuse.compiler.parse.origin import Origin
from dagfuse.compiler.parse.syntax import (
    DECLARATIONS,
    FUNCTION_DECLARATIONS,
    FUNCTIONS,
    LINKS,
    LOOPS,
    TYPE_DECLARATIONS,
    Syntax,
    field,
    link_key,
    parts,
    text_of,
    unwrap,
)
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Function, Symbol, bound_names

_ENUM = re.compile(r"(?:export\s+)?(?:const\s+)?(?:enum|namespace)\s+[\w$]")
_NO_WORK = TYPE_DECLARATIONS | {"empty_statement"}
_DEFINITIONS = FUNCTION_DECLARATIONS | DECLARATIONS | {"class_declaration", "abstract_class_declaration"}
_ENTRY_NAMES = ("main", "run")
_PREFIXED = ("await_expression", "unary_expression")
_PROMISE_METHODS = ("then", "catch", "finally")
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
    """The function that the program ends by running."""
    calls_entry: bool = False
    """The program does not call `entry` itself: the result is a call of `returned` or `appended`."""
    runs_once: bool = False

    @property
    def planned_entry(self) -> Function | None:
        """An entry that runs once, as the last thing that the program does, is planned like the top level."""
        return self.entry if self.entry and self.runs_once and not self.entry.is_generator else None

    def uses(self, target: Syntax, names: Names) -> bool:
        """Whether what a pattern puts in this target is ever read, if only as the result."""
        symbol = None if target.child_count else names.symbols.get(target.start_byte)
        if symbol is None or symbol.references > symbol.assignments:
            return True
        return symbol.scope is names.top and symbol.name in (self.appended, *(self.variables or ()))


def find_ending(root: Syntax, names: Names | None, origin: Origin) -> Ending:
    """`names` is None for a tree with errors, of which only a sound last statement is trusted."""
    statements = [part for part in parts(root) if part.type not in _NO_WORK and not _is_enum(part, origin)]
    if not names or not (export := names.top.symbols.get(origin.source.default_export or "")):
        return _ending_of(root, statements, names, origin)
    alias = export.value if export.value and export.value.type == "identifier" else None  # export default main
    if exported := _exported_entry(export, alias, names):
        return exported
    if alias:
        statements = [part for part in statements if export.declared_at not in range(*part.byte_range)]
    ending = _ending_of(root, statements, names, origin)
    return ending if ending.entry else replace(ending, entry=_meant(export, alias, names).function, runs_once=False)


def _ending_of(root: Syntax, statements: list[Syntax], names: Names | None, origin: Origin) -> Ending:
    text = origin.javascript
    last = next((part for part in reversed(statements) if part.type not in FUNCTION_DECLARATIONS), None)
    if names and (wrapped := _uncalled_entry(statements, names)):
        return wrapped
    if names is None and (wrapped := _unparsed_entry(statements, origin)):
        return wrapped
    if last is None or (names is None and not _is_sound_ending(root, last)):
        return Ending()
    if last.type == "expression_statement":
        expression = parts(last)[0]
        return replace(_called_entry(expression, names) if names else Ending(), returned=expression)
    if last.type == "return_statement" and names and parts(last):
        return _called_entry(parts(last)[0], names)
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


def _meant(export: Symbol, alias: Syntax | None, names: Names) -> Symbol:
    return names.symbols[alias.start_byte] if alias else export


def _exported_entry(export: Symbol, alias: Syntax | None, names: Names) -> Ending | None:
    """None if the program runs its exported function itself, which must then not run again."""
    symbol = _meant(export, alias, names)
    if symbol.function is None:
        entry = _called_entry(export.value, names).entry if export.value else None
        return Ending(appended=export.name, entry=entry) if alias or not symbol.references else None
    runs_once = symbol.references == (1 if alias else 0)
    if not runs_once and symbol in _reached(names, alias):
        return None
    return Ending(appended=export.name, entry=symbol.function, calls_entry=True, runs_once=runs_once)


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
    """A lone function, or a `main` or `run` that nothing calls, beside helpers and constants."""
    work = [part for part in statements if part.type != "expression_statement" or parts(part)[0].type != "string"]
    if len(work) == 1 and work[0].type == "expression_statement":
        expression = parts(work[0])[0]
        function = names.functions.get(unwrap(expression).id)
        if function is None or function.is_generator:
            return None
        return Ending(returned=expression, entry=function, calls_entry=True, runs_once=True)
    if any(part.type not in _DEFINITIONS for part in work):
        return None
    symbols = names.top.symbols
    named = symbols.values() if len(symbols) == 1 else (symbols[name] for name in _ENTRY_NAMES if name in symbols)
    functions = {symbol: symbol.function for symbol in named if symbol.function and not symbol.function.is_generator}
    if not functions or (any(symbol.references for symbol in functions) and functions.keys() & _reached(names, None)):
        return None
    # Where one of the two calls the other, it is the caller.
    symbol = min(functions, key=lambda each: any(each in functions[other].uses for other in functions.keys() - {each}))
    return Ending(appended=symbol.name, entry=functions[symbol], calls_entry=True, runs_once=not symbol.references)


def _called_entry(expression: Syntax, names: Names) -> Ending:
    """The function whose call an expression starts with, as in `await f()`, `f().catch(…)` or an IIFE."""
    steps = []
    while (expression := unwrap(expression)).type in _PREFIXED or expression.type in LINKS:
        steps.append(expression)
        expression = parts(expression)[0]
    if not any(step.type == "call_expression" for step in steps):
        return Ending()
    chain = steps[1:] if steps[0].type in _PREFIXED else steps
    is_last = steps[-1].type == "call_expression" and all(_only_waits(step, names.text) for step in chain)
    if expression.type in FUNCTIONS:
        name = expression.child_by_field_name("name")
        is_recursive = name is not None and names.symbols[name.start_byte].references > 0
        return Ending(entry=names.functions[expression.id], runs_once=is_last and not is_recursive)
    symbol = names.symbols.get(expression.start_byte) if expression.type == "identifier" else None
    return Ending(entry=symbol.function, runs_once=is_last and symbol.references == 1) if symbol else Ending()


def _only_waits(step: Syntax, text: str) -> bool:
    return step.type == "call_expression" or (step.type in LINKS and link_key(step, text) in _PROMISE_METHODS)
