"""What holds for any rule and any call."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from dagfuse.models.approval import AskedCall
from dagfuse.policy import narrowest_rules
from dagfuse.policy.globs import matches_loosely, matches_strictly
from tests.policy.support import WRITE, on, policy

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

texts = st.text("aB@, ", max_size=4)
globs = st.text("aB@, *?", max_size=5)
paths = st.lists(st.sampled_from(["no-such-folder", "n", "N", ".."]), max_size=3).map(lambda p: "/" + "/".join(p))
scalars = st.none() | st.booleans() | st.integers(0, 3)
values = st.recursive(
    scalars | texts | globs | paths,
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.just("k"), inner),
    max_leaves=7,
)
single = scalars | globs | st.fixed_dictionaries({"under": paths}) | st.fixed_dictionaries({"max": st.integers(0, 3)})
patterns = single | st.lists(single, min_size=1, max_size=3)
rules = st.dictionaries(st.sampled_from(["a", "b", "a.k", "unknown"]), patterns, max_size=2).map(lambda a: on(**a))
calls = st.dictionaries(st.sampled_from(["a", "b", "unknown"]), values)


@settings(seeded, max_examples=500)
@given(globs, texts)
def test_a_strict_glob_is_the_obvious_regular_expression(glob, text):
    forms = {"*": r"[^,;\s]*", "?": r"[^,;\s]"}
    parts = (".*" if "**" in token else forms.get(token, re.escape(token)) for token in re.findall(r"\*+|.", glob))
    assert matches_strictly(glob, text) == bool(re.fullmatch("".join(parts), text))


def test_no_text_makes_a_glob_backtrack():
    assert not matches_strictly("**a*a*a**a*b", "a" * 50_000)
    assert not matches_loosely("**a*a*a**a*b", "a" * 50_000)


@seeded
@given(rules, calls)
def test_what_a_rule_would_allow_it_would_deny(rule, args):
    if policy(allow=[rule]).decide(WRITE, args).verdict == "allow":
        assert policy(allow=["*"], deny=[rule]).decide(WRITE, args).verdict == "deny"


@seeded
@given(rules, calls)
def test_doubt_never_allows(rule, args):
    if policy(allow=[rule]).decide(WRITE, args).message or policy(ask=[rule]).decide(WRITE, args).message:
        assert policy(allow=[rule]).decide(WRITE, args).verdict == "ask"


@seeded
@given(st.lists(calls, min_size=1, max_size=4))
def test_the_narrowest_rules_cover_their_calls(rows):
    found = narrowest_rules([AskedCall(tool=WRITE.id, args=args) for args in rows], {WRITE.id: WRITE})
    assert {policy(allow=found).decide(WRITE, args).verdict for args in rows} == {"allow"}
