"""Whatever the answers turn out to be, a program makes each read that a look was sure of, before any write or timer.

LOOK_EXAMPLES and LOOK_SEED try other programs.
"""

import os
import random
import re

import pytest

from dagfuse.compiler.ahead import effects
from tests.compiler.ahead.support import watch

EXAMPLES = int(os.environ.get("LOOK_EXAMPLES", "12"))
SEED = int(os.environ.get("LOOK_SEED", "0"))

START = """
let a = 0, b = 1, r = { v: 0, l: [] }, fuel = 12;
const xs = [0, 1, 2], out = [], o = { n: 0, l: [1] }, set = new Set(), by = { 0: [], 1: [], 2: [] };
const bump = (n) => { a += n ? 1 : 2; return a }, add = (list, n) => list.push(n);
class Counter { n = 0; tick() { return ++this.n } }
const counter = new Counter();
async function get(n) { const got = await mcp.read.x(["get", n]);
  if (got.v === 2) return { v: b++, l: [] }; return got }
"""
GRAMMAR = {
    "known": ["0", "1", "2", "x", "x", "x + 1"],
    "value": [
        *["<known>", "a", "b", "r.v", "r.v", "r.l.length", "o.n", "o.l.length", "out.length", "set.size", "counter.n"],
        *["by[1].length", "(out[0] ?? 0)", "Object.keys(o).length", "(<value> + <value>) % 3", "bump(<test>)"],
        *["(<test> ? <value> : <value>)", "(<value> || <value>)", "xs.filter((y) => y > <value>).length"],
        *["[...out, ...r.l].length", "`${<value>}`.length", "out.indexOf(1)", "Math.min(<value>, 1)"],
    ],
    "test": [
        *["<value>", "r.v", "!(<value>)", "<value> === <known>", "<value> < <value>", "set.has(<value>)"],
        *["out.includes(<known>)", "(<test> && <test>)", "r.l.some((y) => y === <value>)", "o.k", "'k' in o"],
    ],
    "read": ["await mcp.read.x([<site>, x])", "await mcp.read.x([<site>, x, <value>])", "await get([<site>, x])"],
    "change": [
        *["a = <value>", "b++", "o.n += <value>", "o.k = 1", "out.push(<value>)", "out.pop()", "set.add(<value>)"],
        *["add(o.l, <value>)", "counter.tick()", "by[r.v % 3].push(1)", "[a, b] = [b, a]", "delete o.k"],
        *["{ const list = <test> ? out : o.l; list.push(1) }", "r.l.forEach((y) => { <change> })", "<test> && b++"],
        "[out, o.l].forEach((list) => { if (<test>) list.push(2) })",
    ],
    "statement": [
        *["r = <read>;"] * 6,
        *["<change>;"] * 4,
        *["if (<test>) { <block> }", "if (<test>) { <block> } else { <block> }", "if (<test>) continue;"],
        *["if (<test>) break;", "if (<test> && <test>) return a;", "if (r.v === 2) await mcp.write.x('write');"],
        "for (const y of r.l) { <block> }",
        "for (const x of o.l) { if (fuel-- < 0) break; <block> }",
        "switch (<value>) { case 0: <change>; case 1: <statement> break; default: <statement> }",
        "try { <statement> if (<test>) throw 1; <statement> } catch { <statement> } finally { <change> }",
        "if (<test> && <test>) await new Promise((done) => setTimeout(done));",
    ],
    "block": ["<statement>", "<statement> <statement>"],
    "loop": [
        "for (const x of xs) { r = <read>; <block> <block> }",
        "for (let x = 0; x < 3; x++) { <block> r = <read>; <block> }",
        "for (const queue = [0, 1]; queue.length;) { const x = queue.shift(); r = <read>; <block>"
        " if (<test> && fuel-- > 0) queue.push(x + 2) }",
    ],
}


def generate(rng):
    sites = iter(range(10**6))

    def expand(text, depth):
        def choose(found):
            if found[1] == "site":
                return str(next(sites))
            choices = GRAMMAR[found[1]]
            if depth > 4:
                choices = [one for one in choices if "<" not in one.replace("<known>", "")] or choices[:1]
            return expand(rng.choice(choices), depth + 1)

        return re.sub(r"<(\w+)>", choose, text)

    return START + expand("<loop> <loop> return [a, b, r, await mcp.read.x(['end', a])]", 0)


def answers(seed):
    def answer(first):
        rng = random.Random(f"{seed}{first}")
        return {"v": rng.randrange(3), "l": rng.choice([[], [1], [0, 2]])}

    return answer


async def check(pool, examples):
    """Gives the number of reads that were foreseen."""
    foreseen = 0
    for number in range(examples):
        code = generate(random.Random(f"{SEED} {number}"))
        for seed in range(2):
            run = await watch(pool, code, answers(seed), looks=4)
            assert run.error is None, code
            for made, reads, _ in run.sights:
                later = run.calls[made:]
                ends = [at for at, call in enumerate(later) if call in ("write", "timer")]
                assert [read for read in reads if read not in later[: min(ends, default=None)]] == [], code
                foreseen += len(reads)
    return foreseen


async def test_a_look_is_sure_only_of_reads_that_the_program_makes(pool):
    assert await check(pool, EXAMPLES) > 3 * EXAMPLES


async def test_it_catches_a_look_that_forgets_what_skipped_code_assigns(pool, monkeypatch):
    monkeypatch.setattr(effects._Effects, "_assign", lambda effects, name: None)
    with pytest.raises(AssertionError, match="Left contains"):
        await check(pool, 200)
