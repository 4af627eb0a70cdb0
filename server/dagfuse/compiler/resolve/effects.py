"""Which names stand for tools, and which functions call tools, throw or set timers, however indirectly."""

from collections import defaultdict

from dagfuse.compiler.operations import TIMERS
from dagfuse.compiler.parse.syntax import Syntax, link_key, unwrap
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Function, Keys, Symbol

_LONGEST_ALIAS_CHAIN = 8


class Aliases:
    """Follows `const db = mcp.db` and `const { query } = db` back to `mcp`."""

    def __init__(self, names: Names) -> None:
        self._names = names
        mcp = names.global_symbol("mcp")
        self._paths: dict[Symbol, Keys | None] = {mcp: None if mcp.reassigned else ()}

    def of_symbol(self, symbol: Symbol, hops: int = _LONGEST_ALIAS_CHAIN) -> Keys | None:
        if symbol not in self._paths:
            self._paths[symbol] = None
            if symbol.value and not symbol.reassigned and hops:
                path = self.of_expression(symbol.value, hops - 1)
                self._paths[symbol] = None if path is None else path + symbol.keys
        return self._paths[symbol]

    def of_expression(self, node: Syntax, hops: int = _LONGEST_ALIAS_CHAIN) -> Keys | None:
        links = []
        while (node := unwrap(node)).type in ("member_expression", "subscript_expression"):
            links.append(node)
            node = node.children[0]
        symbol = self._names.symbols.get(node.start_byte) if node.type == "identifier" else None
        path = self.of_symbol(symbol, hops) if symbol else None
        return None if path is None else (*path, *(link_key(link, self._names.text) for link in reversed(links)))


def spread_effects(names: Names, aliases: Aliases) -> None:
    """Gives each function the effects of those that it refers to."""
    users: defaultdict[Function, list[Function]] = defaultdict(list)
    for function in names.functions.values():
        for symbol in function.uses:
            if symbol.function:
                users[symbol.function].append(function)
            elif symbol.scope is None and symbol.name in TIMERS:
                function.sets_timers = True
            elif aliases.of_symbol(symbol) is not None:
                function.calls_tools = True
    pending = [function for function in names.functions.values() if any(_effects(function))]
    while pending:
        used = pending.pop()
        for user in users[used]:
            before = _effects(user)
            user.calls_tools |= used.calls_tools
            user.throws |= used.throws
            user.sets_timers |= used.sets_timers
            if _effects(user) != before:
                pending.append(user)


def _effects(function: Function) -> tuple[bool, bool, bool]:
    return function.calls_tools, function.throws, function.sets_timers
