"""Arguments are shown so that none can pass for something else."""

import json
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagfuse.web.views.text import duration, percent, prose
from dagfuse.web.views.values import brief, pretty


class Reading(HTMLParser):
    """What a person sees of some HTML before and after opening its folds."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.closed, self.opened = set(), "", ""
        self._inside = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._inside.append(tag)

    def handle_endtag(self, tag):
        assert self._inside.pop() == tag

    def handle_data(self, data):
        if "summary" in self._inside or "details" not in self._inside:
            self.closed += data
        if "summary" not in self._inside:
            self.opened += data


@pytest.mark.parametrize(
    "point", [0x1B, 0x7F, 0x85, 0xA0, 0xAD, 0x200B, 0x200D, 0x2028, 0x202E, 0x2066, 0x3164, 0xD800]
)
def test_a_hidden_character_is_spelt_out_in_values_and_keys(point):
    text = f"a{chr(point)}b"
    assert Reading(pretty({text: text})).closed == f'{{"a\\u{point:04x}b": "a\\u{point:04x}b"}}'
    assert brief(text) == f'"a\\u{point:04x}b"'


def test_a_string_cannot_pose_as_more_arguments():
    assert Reading(pretty({"a": '",\nforce: "no'})).closed == r'{a: "\",\nforce: \"no"}'


@pytest.mark.parametrize("long", ["x" + " " * 50_000, list(range(50_000)), [[[[[[[[[[["x" * 999] * 99]]]]]]]]]]])
def test_a_long_value_pushes_no_other_out_of_sight(long):
    seen = Reading(pretty({"note": long, "force": True})).closed
    assert len(seen) < 600
    assert "force: true" in seen


def test_a_folded_string_shows_both_ends_and_opens_to_the_whole():
    text = "SELECT 1" + "é" * 5_000 + "; DROP TABLE users"
    reading = Reading(pretty(text))
    assert reading.closed.startswith('"SELECT 1') and reading.closed.endswith('DROP TABLE users"')
    assert "4,586 more characters" in reading.closed
    assert json.loads(reading.opened) == text


def test_what_is_too_long_even_for_a_fold_says_so():
    assert "characters not shown" in Reading(pretty("x" * 300_000)).opened


markup = st.text(st.sampled_from("<>&\"'/ab\u202e\n\0"), max_size=12) | st.just("<img>" * 200)
values = st.recursive(
    markup | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(markup, inner), max_leaves=12
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(values)
def test_any_value_stays_text(value):
    reading = Reading(pretty(value))
    assert reading.tags <= {"span", "div", "mark", "details", "summary"}
    assert reading.opened.isprintable()


def test_prose_keeps_emoji_and_scripts_but_not_what_reorders():
    assert prose("👩‍💻 ❤️ می‌خواهم 日本語") == "👩‍💻 ❤️ می‌خواهم 日本語"
    assert prose("a\u202eb\U000e0041") == "a\\u202eb\\u{e0041}"


def test_figures_round_into_the_next_unit():
    samples = [0, 0.0004, 0.25, 0.9999, 4.26, 9.97, 45.2, 999.7, 12_340, 59_999, 3_900_000]
    expected = "0 ms|1 µs|250 µs|1 ms|4.3 ms|10 ms|45 ms|1 s|12.3 s|1 min 0 s|1 h 5 min"
    assert [duration(ms) for ms in samples] == expected.split("|")
    assert [percent(share) for share in (0.29, 0.999, 1)] == ["29%", "99%", "100%"]
