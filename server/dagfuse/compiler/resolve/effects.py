"""Which functions call tools, throw, set timers or read the clock, however indirectly."""

from collections import defaultdict
from collections.abc import Collection

from dagfuse.compiler.operations import TIMERS
from dagfuse.compiler.resolve.aliases import Aliases
from dagfuse.compiler.resolve.scopes import Names
from dagfuse.compiler.resolve.symbols import Effect, Function


def spread_effects(names: Names, tools: Aliases, clock_readings: Collection[int]) -> None:
    """Gives each function the effects of those that it refers to."""
    for name, scope in names.references if clock_readings else ():
        if scope.function and name.start_byte in clock_readings:
            scope.function.add_effect(Effect.READS_CLOCK)
    users: defaultdict[Function, list[Function]] = defaultdict(list)
    for function in names.functions.values():
        for symbol in function.uses:
            if symbol.function:
                users[symbol.function].append(function)
            elif symbol.scope is None and symbol.name in TIMERS:
                function.effects.add(Effect.SETS_TIMERS)
            elif tools.of_symbol(symbol) is not None:
                function.effects.add(Effect.CALLS_TOOLS)
    pending = [function for function in names.functions.values() if function.effects]
    while pending:
        used = pending.pop()
        for user in users[used]:
            if not used.effects <= user.effects:
                user.effects |= used.effects
                pending.append(user)
