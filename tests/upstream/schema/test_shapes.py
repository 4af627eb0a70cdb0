import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagfuse.upstream.schema.shapes import merge_shapes, shape_of
from dagfuse.upstream.schema.signatures import type_text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("text", "string"),
        ([], "unknown[]"),
        ([1, 2.5, True, 2**53], "(bigint | boolean | number)[]"),
        ([{"id": 1, "tag": None}, {"id": 2}], "{ id: number; tag?: null }[]"),
        ({"sha256": "", "content-type": "", "@id": ""}, '{ sha256: string; "content-type": string; "@id": string }'),
        ({"ann@example.com": 1, "bo@example.com": 2}, "Record<string, number>"),
        ({"2024-01-01": [1]}, "Record<string, number[]>"),
        ({"Ann Lee": True}, "Record<string, boolean>"),
        ({"U024BE7LH": 1, "/etc/hosts": 2}, "Record<string, number>"),
        ({"ann": {"age": 1}, "bo": {"age": 2}, "cy": {"age": 3}}, "Record<string, { age: number }>"),
        ({"ok": True, "count": 1, "a@b.c": 2}, "{ ok: boolean; count: number; [key: string]: unknown }"),
    ],
)
def test_shape(value, expected):
    assert type_text(shape_of(value)) == expected


def test_a_shape_holds_no_values_and_no_keys_that_are_data():
    shape = shape_of({"owner": "hunter", "pin": 4321, "byMail": {"hunter@example.com": ["hunter"]}})
    assert "hunter" not in json.dumps(shape)
    assert "4321" not in json.dumps(shape)


def test_merging_makes_missing_fields_optional_and_fills_empty_arrays():
    merged = merge_shapes(shape_of({"rows": [], "next": "a"}), shape_of({"rows": [1]}))
    assert type_text(merged) == "{ rows: number[]; next?: string }"


def test_once_keys_prove_to_be_data_the_earlier_ones_are_dropped():
    assert type_text(merge_shapes(shape_of({"ann": 1}), shape_of({"b.o": 2}))) == "Record<string, number>"


def test_merging_ever_new_keys_stays_small():
    shape = {}
    for number in range(500):
        shape = merge_shapes(shape, shape_of({f"key{number}": 1}))
    assert type_text(shape) == "Record<string, number>"


def test_a_huge_value_is_only_sampled():
    value = 1
    for level in range(2000):
        value = [value] * 1000 if level % 2 else {f"field{number}": value for number in range(2)}
    assert type_text(shape_of(value)).startswith("{ field0: { field0: ")


def test_the_last_item_is_among_those_sampled():
    assert type_text(shape_of([1] * 100_000 + [None])) == "(null | number)[]"


KEYS = st.sampled_from(["a", "b", "c", "x@y", "1"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.just("text"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(VALUES, VALUES)
def test_a_merged_shape_fits_both_values(a, b):
    merged = json.loads(json.dumps(merge_shapes(shape_of(a), shape_of(b))))
    validator = jsonschema.Draft202012Validator(merged)
    assert validator.is_valid(a)
    assert validator.is_valid(b)
