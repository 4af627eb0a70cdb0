import pytest

from dagfuse.errors import RunError
from dagfuse.upstream import Tool, bind_arguments
from dagfuse.upstream.calls.arguments import blames_arguments

STRING = {"type": "string"}
EDIT = {
    "properties": {
        "path": STRING,
        "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
        "dryRun": {"type": "boolean"},
    },
    "required": ["path"],
    "$defs": {"edit": {"properties": {"oldText": STRING}, "additionalProperties": False}},
}
SET = {"properties": {"key": STRING, "value": {}, "ttl": {"type": ["integer", "null"]}}, "required": ["key", "value"]}
CREATE = {"properties": {"name": STRING, "labels": {"properties": {"teamName": STRING}}, "dryRun": {}}}
EITHER = {"anyOf": [{"properties": {"id": STRING}, "required": ["id"]}, {"properties": {"email": STRING}}]}
BY_KIND = {
    "oneOf": [
        {"properties": {"options": {"properties": {key: STRING}, "additionalProperties": False}}}
        for key in ("url", "filePath")
    ]
}
ENDLESS = {"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#", "properties": {"nextNode": {"$ref": "#"}}}}}


def bind(schema, values):
    return bind_arguments(Tool("fs", "edit", "", schema), values)


@pytest.mark.parametrize(
    ("schema", "values", "expected"),
    [
        ({}, [], {}),
        ({}, [None], {}),
        (BY_KIND, [{"options": {"url": "a"}}], {"options": {"url": "a"}}),
        (BY_KIND, [{"options": {"file_path": "a"}}], {"options": {"filePath": "a"}}),
        ({"properties": {"a": {}}, "required": ["b"]}, [{"b": 1}], {"b": 1}),
        ({"properties": {}}, [{"any": 1}], {"any": 1}),
        (EDIT, ["a", [], True], {"path": "a", "edits": [], "dryRun": True}),
        (EDIT, ["a", None, True], {"path": "a", "dryRun": True}),
        (EDIT, ["a", {"dry_run": True}], {"path": "a", "dryRun": True}),
        (EDIT, ["a", {}], {"path": "a"}),
        (EDIT, [{"PATH": "a", "edits": [{"old_text": "x"}]}], {"path": "a", "edits": [{"oldText": "x"}]}),
        (EDIT | {"additionalProperties": True}, [{"path": "a", "more": 1}], {"path": "a", "more": 1}),
        (EDIT | {"patternProperties": {"^x-": {}}}, [{"path": "a", "x-id": 1}], {"path": "a", "x-id": 1}),
        (SET, ["k", None, None], {"key": "k", "value": None, "ttl": None}),
        (SET, ["k", {"a": 1}], {"key": "k", "value": {"a": 1}}),
        (SET, ["k", {}], {"key": "k", "value": {}}),
        (SET, ["k", {"ttl": 1}], {"key": "k", "value": {"ttl": 1}}),
        (SET, ["k", {"value": 1, "ttl": 2}], {"key": "k", "value": 1, "ttl": 2}),
        (SET, ["k", {"a": 1}, {"ttl": 2}], {"key": "k", "value": {"a": 1}, "ttl": 2}),
        (CREATE, ["n", {"team_name": "t", "x": 1}], {"name": "n", "labels": {"teamName": "t", "x": 1}}),
        (EITHER, [{"Email": "e"}], {"email": "e"}),
        (ENDLESS, [{"next_node": {"next_node": {}}}], {"nextNode": {"nextNode": {}}}),
        ({"properties": {"a": {"default": 1}}, "required": ["a"]}, [], {}),
        ({"properties": {"a": True}, "required": True, "allOf": 3}, [[1]], {"a": [1]}),
    ],
)
def test_binding(schema, values, expected):
    assert bind(schema, values) == expected


@pytest.mark.parametrize(
    ("schema", "values", "said"),
    [
        (EDIT, [{"path": "a", "preview": True}], "has no argument preview"),
        (EDIT, ["a", [], {"preview": True}], "has no argument preview"),
        (EDIT, ["a", [{"before": "x"}]], "has no argument edits[].before"),
        (EDIT, [{"path": "a", "dryRun": False, "dry_run": True}], "both dry_run and dryRun"),
        (EDIT, ["a", {"path": "b"}], "path twice"),
        (EDIT, ["a", [], True, 4], "at most 3 values"),
        (EDIT, [{}], "needs the argument path"),
        (CREATE, ["n", {"dryRun": True, "forse": True}], "has no argument forse"),
        ({"properties": {}, "additionalProperties": False}, [{"a": 1}], "has no argument a"),
    ],
)
def test_a_mismatch_is_refused_with_the_signature(schema, values, said):
    with pytest.raises(RunError) as raised:
        bind(schema, values)
    assert (raised.value.kind, raised.value.tool) == ("tool", "fs:edit")
    assert said in raised.value.message
    assert "\nmcp.fs.edit: (" in raised.value.message


@pytest.mark.parametrize(
    ("message", "arguments", "blamed"),
    [
        ("missing required parameter: owner", {}, True),
        ('[{"code": "invalid_type", "expected": "string"}]', {}, True),
        ("KeyError('edits')", {}, True),
        ("path must be absolute", {"path": "a"}, True),
        ("Cannot read properties of undefined", {"path": 7}, True),
        ("disk is full", {"path": "a", "edits": [], "dryRun": False}, False),
        ('{"error": "not found", "path": "a"}', {"path": "a"}, False),
    ],
)
def test_a_servers_complaint_about_arguments_is_known_by_its_words_or_by_their_types(message, arguments, blamed):
    assert blames_arguments(message, Tool("fs", "edit", "", EDIT), arguments) is blamed
