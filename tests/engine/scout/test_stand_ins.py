"""What a program may do with an answer that is not there yet, and how a person then reads it."""

import json

from tests.engine.scout.conftest import approved, column
from tests.support import node

# `mail.send(to)` answers {sent: to}.
MADE = 'const made = await mcp.mail.send("Task #12");'
USES = [
    ("made", "‹the answer of row 1›", {"sent": "Task #12"}),
    ("`about ${made.sent}`", "about ‹`sent` of row 1›", "about Task #12"),
    ('"about " + made.sent', "about ‹`sent` of row 1›", "about Task #12"),
    ("Number(made.sent.match(/\\d+/)[0])", "‹`Number(answer.sent.match(/\\d+/)[0])` of row 1›", 12),
    ("2 * (made.sent.length + 1)", "‹`(answer.sent.length + 1) * 2` of row 1›", 18),
    ("`A${made.sent.length - 1}`", "A‹`sent.length - 1` of row 1›", "A7"),
    ('+made.sent.split("#").pop()', '‹`Number(answer.sent.split("#").at(-1))` of row 1›', 12),
    ('(() => { const [, id] = made.sent.split("#"); return id })()', '‹`sent.split("#")[1]` of row 1›', "12"),
    ("(await mcp.db.echo(made.sent)).value", '‹`value` of db:echo({"value": ‹`sent` of row 1›})›', "Task #12"),
    ("JSON.stringify([made])", "[‹the answer of row 1›]", '[{"sent":"Task #12"}]'),
    ("JSON.stringify(made, null, 1)", "‹`JSON.stringify(answer, null, 1)` of row 1›", '{\n "sent": "Task #12"\n}'),
    (
        "JSON.stringify({ all: [made] }, null, 2)",
        '{\n  "all": [\n    ‹the answer of row 1›\n  ]\n}',
        json.dumps({"all": [{"sent": "Task #12"}]}, indent=2),
    ),
]
TESTS_OF_SUCCESS = [
    "!made.error",
    'made.sent.includes("Task")',
    "!/error|failed/i.test(made.sent)",
    'made.sent === "Task #12"',
    "made.sent == ['Task', '#12'].join(' ')",
    "made.id !== 41",
    'typeof made.sent === "string"',
]


async def test_a_value_from_an_answer_is_shown_as_that_and_sent_as_it_turns_out(careful, gateways):
    for expression, shown, sent in USES:
        (question,) = await approved(careful, f'{MADE} await mcp.db.set("k", {expression})')
        assert (column(question, "value"), question.calls[1].uses, question.complete) == ([shown], [1], True)
        assert gateways.log.calls()[-1] == ("db:set", {"key": "k", "value": sent})


async def test_a_test_of_an_answer_is_guessed_to_show_success(careful):
    for test in TESTS_OF_SUCCESS:
        (question,) = await approved(careful, f'{MADE} await mcp.db.set("k", {test} ? "went well" : "failed")')
        assert column(question, "value") == ["went well"], test


async def test_a_wrong_guess_costs_a_loop_one_more_question(careful):
    code = """for (let i = 0; i < 6; i++) {
                if (!(await mcp.mail.send(`u${i}`)).sent.includes("queued")) await mcp.db.set(`k${i}`, 1) }"""
    assert [len(question.calls) for question in await approved(careful, code)] == [6, 11]


async def test_a_row_that_cannot_be_shown_is_left_for_the_next_question(careful):
    for expression in ("Math.sqrt(made.sent.length)", "[...made.sent].length", "made.sent.length + made.sent.length"):
        first, second = await approved(careful, f'{MADE} await mcp.db.set("a", 1); await mcp.db.set("b", {expression})')
        assert (column(first, "key"), first.complete, column(second, "key")) == (["a"], False, ["b"]), expression


async def test_a_list_in_an_answer_is_taken_to_be_as_long_as_the_one_that_was_given(gateways, tmp_path):
    program, script = node.command("server-memory")
    memory = {"command": program, "args": [script], "env": {"MEMORY_FILE_PATH": str(tmp_path / "graph")}}
    fuse = await gateways.open(allow=(), servers={"db": memory})
    code = """const entities = ["a", "b", "c"].map((name) => ({ name, entityType: "person", observations: [] }));
              for (const one of (await mcp.db.create_entities({ entities })).entities) await mcp.mail.send(one.name)"""
    (question,) = await approved(fuse, code)
    assert column(question, "to") == [f"‹`entities[{index}].name` of row 1›" for index in range(3)]
    assert gateways.recipients() == ["a", "b", "c"]


async def test_operators_keep_their_meaning_in_a_rehearsal(careful):
    sums = "[7 - -2 * 3 / 4, [1] + 1, 1n + 2n, null == void 0, NaN !== NaN, 0 === -0, '1' != 1, (1, 2) - +await '1']"
    chain = "+".join("1" * 3000)
    (question,) = await approved(careful, f'{MADE} await mcp.db.set("k", [...{sums}, {chain}])')
    assert column(question, "value") == [[8.5, "11", 3, True, True, True, False, 1, 3000]]
