"""Entries, the state that they give, and the pages that keep them."""

import json

import pytest

from dagfuse.engine.journal import entries
from dagfuse.engine.journal.call import Stage, call_key
from dagfuse.engine.journal.grants import Grant
from dagfuse.engine.journal.journal import Journal
from dagfuse.engine.journal.rereads import reads_since_last_write
from dagfuse.engine.journal.spool import Spooled
from dagfuse.errors import StorageError

AT = "2026-01-01T00:00:00Z"


async def stored_and_read(run):
    async def pages():
        for entry, _ in run.journal.uncommitted:
            yield entries.write_page([entry])

    return await Journal.read(pages())


def decide(run, grants, approved=True, leftover=()):
    run.record(entries.Asked({}, grants, 0, leftover))
    times = {"asked_at": AT, "answered_at": AT, "start_ms": 0, "duration_ms": 0}
    run.record(entries.Decided({"calls": [], "approved": approved, "rest_of_run": False, "by": "a test", **times}))


@pytest.mark.parametrize(
    ("kind", "outcome", "stage"),
    [
        ("write", "done", Stage.ANSWERED),
        ("write", "failed", Stage.TO_RETRY),
        ("write", "unknown", Stage.IN_DOUBT),
        ("read", "done", Stage.VOID),
        ("read", "unknown", Stage.VOID),
    ],
)
def test_what_it_means_to_set_a_call_aside(run, kind, outcome, stage):
    number = run.die_of("a", outcome, kind=kind)
    assert run.state.calls[number].stage is stage


def test_an_interruption_leaves_only_a_sent_write_in_doubt(run):
    run.queue("a"), run.send("b", "read"), run.send("c")
    run.resume()
    assert [call.stage for call in run.state.calls.values()] == [Stage.VOID, Stage.VOID, Stage.IN_DOUBT]


@pytest.mark.parametrize(("outcome", "stage"), [("done", Stage.ANSWERED), ("failed", Stage.TO_RETRY)])
def test_a_late_answer_ends_the_doubt(run, outcome, stage):
    number = run.die_of("a", "unknown")
    run.record(entries.Finished(number, True, outcome))
    assert run.state.calls[number].stage is stage


def test_a_grant_comes_back_only_if_its_call_never_left(run):
    grants = [Grant("call", "w:put", tag, row=row) for row, tag in enumerate("abc", 1)]
    decide(run, grants)
    run.finish("a", "failed", grant=0), run.send("b", grant=1), run.queue("c", grant=2)
    for _ in range(2):
        run.resume()
    assert run.state.grants.allot([grant.key] for grant in grants * 2) == [None, None, 2, None, None, None]


@pytest.mark.parametrize("change", [entries.Code("second"), entries.Forgotten("new seed")])
def test_consent_belongs_to_the_course_that_was_shown(run, change):
    grant = Grant("call", "w:put", "b", row=1)
    decide(run, [grant], leftover=[run.finish("a")])
    assert (run.state.grants.allot([[grant.key]]), run.state.kept) == ([0], {0})
    run.record(change)
    assert (run.state.grants.allot([[grant.key]]), run.state.kept) == ([None], set())


def test_a_refusal_grants_nothing_and_lasts_until_the_code_changes(run):
    decide(run, [Grant("call", "w:put", "a", row=1)], approved=False)
    run.resume()
    assert run.state.refusal and not run.state.grants.given
    run.record(entries.Code("second"))
    assert run.state.refusal is None


def test_only_a_write_that_took_effect_and_was_no_cleanup_fixes_the_reads_before_it(run):
    run.finish("early", kind="read"), run.finish("a"), run.finish("late", kind="read")
    run.die_of("b"), run.finish("unlock", cleans_up=True)
    assert [call.args["tag"] for call in reads_since_last_write(run.state)] == ["late"]


def test_a_fork_changes_nothing(run):
    run.finish("a")
    fork = run.journal.fork()
    for entry in (entries.Resumed(), entries.Kept([0]), entries.Cut("", 0, 0), entries.Forgotten("other")):
        fork.record(entry)
    state = run.state
    assert (state.calls[0].stage, len(state.courses[""].events), state.first_number) == (Stage.ANSWERED, 1, 0)


async def test_a_stored_journal_gives_the_state_that_the_live_one_had(run):
    decide(run, [Grant("call", "w:put", "a", cap=2, row=1)])
    run.finish("\0 \ud800 é", grant=0), run.die_of("b"), run.send("c")
    run.resume()
    state = (await stored_and_read(run)).state
    live, read = ([(call.key, call.stage, call.place) for call in one.calls.values()] for one in (run.state, state))
    assert (read, state.courses, state.grants.uses()) == (live, run.state.courses, {0: 1})


async def test_large_arguments_go_to_disk_and_come_back_whole(run):
    tags = [f"{number}{'x' * 2**20}" for number in range(10)]
    for tag in tags:
        run.finish(tag)
    for journal in (await stored_and_read(run), run.journal):
        calls = journal.state.calls.values()
        assert sum(isinstance(call.made.args, Spooled) for call in calls) == 3
        assert [call.args["tag"] for call in calls] == tags
        journal.spool.close()


@pytest.mark.parametrize("row", [["of a later release"], ["code", "1", "a field of a later release"]])
def test_a_journal_from_a_newer_release_is_refused(row):
    with pytest.raises(StorageError, match="newer dagfuse"):
        list(entries.read_page(json.dumps([row])))


def test_a_key_ignores_the_order_of_arguments_and_nothing_else():
    assert call_key("t", {"a": 1, "b": {"c": 2, "d": 3}}) == call_key("t", {"b": {"d": 3, "c": 2}, "a": 1})
    assert len({call_key("t", {"a": value}) for value in (1, "1", True, [1], None)}) == 5
