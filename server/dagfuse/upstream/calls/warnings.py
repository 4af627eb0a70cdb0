"""Signs that a call is not what its author meant. None of them stops it, so each must be rare where all is well."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dagfuse.jsontext import Object, objects_at
from dagfuse.surrogates import well_formed
from dagfuse.upstream.catalogue.tools import Tool
from dagfuse.upstream.schema.parameters import Parameters, json_type

_MOST_WARNINGS = 3
_MOST_VALUES = 5_000
_LONGEST_TEXT = 200_000
_SHORT_ANSWER = 600
_QUOTED_CHARS = 200

_HOLES = ("undefined", "NaN", "[object Object]")
# Not where a text speaks of the word itself: in quotes, or in a programmer's phrase.
_HOLE = re.compile(
    r"""(?<![A-Za-z`])(?<!\ban\ )(?<!\bor\ )(?<!\bon\ )(?<!\bif\ )(?<!\bnot\ )(?<!=\ )(?<!returns\ )(?<!return\ )
        (?: undefined(?!\ (?:behaviou?r|variable|reference|symbol|method|name|index|value|propert|error|or\ |and\ ))
          | NaN(?!\ (?:value|or\ |and\ )) | \[object\ Object\] )(?![A-Za-z`])""",
    re.VERBOSE,
)
_SOURCE_CODE = re.compile(
    r"[=!]==|\) ?=> |\bfunction ?\w*\(|```|\| undefined\b"
    r"|^[ \t]*(?:import \S|from \S+ import |export (?:\{|[a-z]+ )|(?:const|let|var) \w+ ?[=:]|def \w+\(|#include )",
    re.MULTILINE,
)
_ERROR_TEXT = re.compile(
    r"""\W{0,6}(?: (?:\w+\ ){0,2}\w*(?:error|exception|failed|failure)\s*(?:[:!]|\ -\ |\n|\.?$)
                 | (?:an?\ )?(?:unexpected\ )?error\ (?:occurred|while|during|in|\w+ing|\d)
                 | (?:failed|unable)\ to | (?:could|can)\ ?not | couldn't | can't | traceback\ \(
                 | (?:permission|access)\ denied | unauthori[sz]ed | forbidden | not\ found )""",
    re.VERBOSE | re.IGNORECASE,
)


def argument_warnings(tool: Tool, arguments: Object, *, is_write: bool) -> list[str]:
    """For arguments as `bind_arguments` gives them. A line holds no value, so a loop's calls give the same one."""
    found: dict[str, None] = {}
    for place, schema, value in islice(_values(tool.parameters, arguments, ""), _MOST_VALUES):
        if schema and schema.rules_out(value):
            wanted = " or ".join(dict.fromkeys(schema.types))
            found[f"{tool.id}: {place:.100} should be {wanted}, and is {json_type(value)}."] = None
        elif is_write and isinstance(value, str) and (hole := _hole_in(value[:_LONGEST_TEXT])):
            found[f'{tool.id}: {place:.100} holds "{hole}", as if a missing or wrong value went into its text.'] = None
    return [well_formed(line) for line in islice(found, _MOST_WARNINGS)]


def error_warning(tool: Tool, value: Any, shown: str) -> str | None:
    """For a write that was answered as a success. `shown` is the answer's text, with secrets masked."""
    if len(shown) > _SHORT_ANSWER or not _reads_like_an_error(value):
        return None
    said = well_formed(" ".join(shown.split())[:_QUOTED_CHARS])
    return f"{tool.id} counts as done, but its answer reads like an error: {said}"


def image_warning(tool: Tool, result: Object, given_json: str) -> str | None:
    for block in objects_at(result, "content"):
        if block.get("type") in ("image", "audio") and str(block.get("data"))[:200] not in given_json:
            kind = "an image" if block["type"] == "image" else "audio"
            return f"{tool.id} also answered with {kind}, which only {tool.call}.raw(args) gives."
    return None


def _values(schema: Parameters | None, parent: Any, place: str) -> Iterator[tuple[str, Parameters | None, Any]]:
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        here = f"{place}[]" if isinstance(key, int) else f"{place}.{key}" if place else key
        part = schema and schema.within(key)
        yield here, part, value
        if isinstance(value, dict | list):
            yield from _values(part, value, here)


def _hole_in(text: str) -> str | None:
    if not any(map(text.__contains__, _HOLES)) or _SOURCE_CODE.search(text):
        return None
    found = _HOLE.search(text)
    return found[0] if found else None


def _reads_like_an_error(value: Any) -> bool:
    if isinstance(value, dict):
        denies_success = any(value.get(key) is False for key in ("ok", "success"))
        return denies_success or value.get("status") == "error" or bool(value.get("error") or value.get("errors"))
    return isinstance(value, str) and _ERROR_TEXT.match(value) is not None
