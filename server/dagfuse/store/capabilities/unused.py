"""Which capabilities nobody would miss. No I/O."""

import re
from collections.abc import Iterable, Sequence

from dagfuse.models.capability import Capability

# However a call spells it.
_HASH_NAME = re.compile(r"exec[_.-]?([0-9a-f]{8})", re.IGNORECASE)


def unused(capabilities: Sequence[Capability], other_programs: Iterable[str]) -> list[Capability]:
    """Those with no chosen name and no second success, that no program which stays may call."""
    candidates: dict[str, list[Capability]] = {}
    staying = list(other_programs)
    for one in capabilities:
        if one.is_named or one.success_count > 1:
            staying.append(one.code)
        else:
            candidates.setdefault(one.hash[:8], []).append(one)
    for code in staying:
        for digits in _HASH_NAME.findall(code):
            staying += [one.code for one in candidates.pop(digits.lower(), ())]
    return [one for alike in candidates.values() for one in alike]
