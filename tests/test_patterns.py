"""Before 3.11.5, and so on Debian 12, a possessive repeat keeps what its last, failed try had read."""

import importlib
import pkgutil
import re
from re import _constants, _parser

import dagfuse


def patterns():
    names = (module.name for module in pkgutil.walk_packages(dagfuse.__path__, "dagfuse."))
    for module in (importlib.import_module(name) for name in names if not name.endswith("__main__")):
        for value in vars(module).values():
            yield from (v for v in (value.values() if isinstance(value, dict) else [value]) if type(v) is re.Pattern)


def has_unsafe_repeat(node):
    """One character is safe to repeat, and so is an atomic group: `(?>…)*+`."""
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return False
    if len(node) and node[0] is _constants.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) > 1 or body[0][0].name not in ("ATOMIC_GROUP", "ANY", "IN", "LITERAL", "NOT_LITERAL"):
            return True
    return any(map(has_unsafe_repeat, node))


def test_what_is_repeated_possessively_is_atomic():
    assert has_unsafe_repeat(_parser.parse("x((?:a|b(?!c))*+)"))
    found = set(patterns())
    assert len(found) > 50
    assert [one.pattern for one in found if has_unsafe_repeat(_parser.parse(one.pattern, one.flags))] == []
