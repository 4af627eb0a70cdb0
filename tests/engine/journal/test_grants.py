"""How far a yes reaches, and a strike."""

import json

from dagfuse.engine.journal.call import call_key
from dagfuse.engine.journal.grants import Grant, Grants, Template


def row(number, subject, *, uses=None):
    template = uses and Template({"of": "token"}, {"token": (uses - 1, [])})
    return Grant("call", "w:put", subject, row=number, template=template)


def given(*rows, struck=()):
    grants = Grants()
    grants.add(rows, struck)
    return grants


def allot(grants, *subjects, kind="call"):
    return grants.allot([(kind, "w:put", subject)] for subject in subjects)


def test_a_row_allows_one_call_and_to_allot_spends_nothing():
    grants = given(row(1, "a"), row(2, "b"), row(3, "a"))
    for _ in range(2):
        assert allot(grants, "a", "a", "a", "c") == [0, 2, None, None]
    grants.spend(0)
    assert allot(grants, "a", "a") == [2, None]
    grants.refund(0)
    assert allot(grants, "a", "a") == [0, 2]


def test_a_row_does_not_allow_a_write_that_was_sent_before():
    assert allot(given(row(1, "a")), "a", kind="again") == [None]


def test_a_loop_has_its_cap_after_any_exact_grant():
    exact, loop = row(1, "a"), Grant("loop", "w:put", "#task_l1", cap=2)
    grants = given(loop, exact)
    assert grants.allot([[exact.key, loop.key]] * 4) == [1, 0, 0, None]
    grants.spend(0)
    assert grants.allot([[loop.key]] * 2) == [0, None]


def test_a_template_allows_nothing_until_it_is_filled_from_its_own_source():
    grants = given(row(1, "old"))
    grants.add([row(1, "a"), row(2, "", uses=1)])
    grants.note_answer(0, 10)
    assert (grants.to_fill(), allot(grants, "")) == ({}, [None])
    grants.note_answer(1, 11)
    assert grants.to_fill() == {2: {"token": 11}}
    grants.fill(2, "b")
    assert (grants.to_fill(), allot(grants, "b", "b")) == ({}, [2, None])


def test_a_strike_takes_the_rows_that_use_its_answer_however_far():
    grants = given(row(1, "a"), row(2, "", uses=1), row(3, "", uses=2), row(4, "d"), struck={1})
    assert list(map(grants.is_struck, range(4))) == [True, True, True, False]
    assert grants.strikes_with_their_source("w:put") == []
    grants.spend(0)
    grants.note_answer(0, 10)
    assert grants.strikes_with_their_source("w:put") == [1]


def test_new_rows_replace_the_last_but_a_strike_lasts_until_all_is_revoked():
    grants = given(row(1, "a"), row(2, "b"), row(3, "", uses=1), struck={2})
    grants.spend(0)
    grants.revoke_rows()
    grants.refund(0)
    grants.note_answer(0, 10)
    assert (allot(grants, "a", "b"), grants.is_struck(1), grants.to_fill()) == ([None, 1], True, {})
    grants.revoke_all()
    assert allot(grants, "b") == [None]


def test_the_rest_of_the_run_outlasts_new_rows_but_not_new_code():
    grants = Grants()
    grants.add([], rest_of_run=True)
    grants.revoke_rows()
    assert grants.rest_of_run
    grants.revoke_all()
    assert not grants.rest_of_run


def test_a_copy_spends_nothing_of_the_original():
    grants = given(row(1, "a"), row(2, "", uses=1))
    twin = grants.copy()
    twin.spend(0)
    twin.note_answer(0, 10)
    twin.fill(1, "b")
    assert (allot(twin, "a", "b"), allot(grants, "a", "b")) == ([None, 1], [0, None])


def test_a_grant_of_release_0_1_0_is_for_the_same_call():
    args = {"to": "a@x", "cc": "é"}
    assert Grant.read(["call", "w:put", json.dumps(args, sort_keys=True), 1]).key == ("call", *call_key("w:put", args))
