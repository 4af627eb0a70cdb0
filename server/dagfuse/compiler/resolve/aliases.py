"""Which names stand for a global, or for a property of one."""

from collections.abc import Mapping

from dagfuse.compiler.parse.syntax import Syntax, link_key, unwrap
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Keys, Symbol

_LONGEST_ALIAS_CHAIN = 8


class Aliases:
    """Follows `const db = mcp.db` and `const { query } = db` back to `mcp`."""

    def __init__(self, names: Names, roots: Mapping[str, Keys]) -> None:
        """`roots` has the globals to follow, each with the path that it stands for."""
        self._names = names
        symbols = {names.global_symbol(name): path for name, path in roots.items()}
        self._paths: dict[Symbol, Keys | None] = {root: path for root, path in symbols.items() if not root.reassigned}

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
