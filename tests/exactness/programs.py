"""A Hypothesis strategy for the programs of grammar.txt."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from hypothesis import strategies as st

DEEPEST = 9
MOST_CHOICES = 400

RULE = re.compile(r"@(\w+)")
NEW_NAME = re.compile(r"\$([A-Za-z])\b")
TWO_WAYS = re.compile(r"«([^¦»]*)¦?([^»]*)»")
STATEMENT_END = re.compile(r";(?: +|$|(?=[»¦]))")
DEFINED_NAME = re.compile(r"(?:let|const|function\*?) \W*(\w+)")
STATEMENT_ENDS = [";\n", "\n", "; ", "; // é😀\r\n"]
# Line breaks and comments in places where they mean nothing.
LAYOUTS = [
    ("^", ""),
    (r"await ", "await\n"),
    (r"(?<=[\])])(?=\??\.\w)", "\n  "),
    (r" (?=[-+*%&|?=]+ )", "\n"),
    (r"(?<=[,=]) ", " /* ) */\n"),
]


def read_grammar():
    rules = {}
    for line in Path(__file__).with_name("grammar.txt").read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            alternatives = rules[heading[1]] = []
        elif line and not line.startswith("#"):
            weight, text = re.fullmatch(r"(?:(\d)\* )?(.*)", line).groups(default="1")
            alternatives += [text] * int(weight)
    return rules


RULES = read_grammar()
DEFINITIONS = RULES.pop("definitions")
CHOICES = {rule: st.sampled_from(alternatives) for rule, alternatives in RULES.items()}


@dataclass(frozen=True, repr=False)
class Program:
    code: str
    """What dagfuse is sent."""
    plain: str
    """The same as a function body in JavaScript, with its `return` written out."""

    def __repr__(self):
        return f"\n{self.code}\n"


class Expansion:
    """Once a program is deep or long enough, each rule takes its simplest alternative."""

    def __init__(self, draw):
        self._draw = draw
        self._uses = itertools.count()

    def of(self, rule, depth=0):
        if rule == "definitions":
            return "@definitions"
        use = next(self._uses)
        text = self._draw(CHOICES[rule]) if depth < DEEPEST and use < MOST_CHOICES else RULES[rule][0]
        return RULE.sub(lambda found: self.of(found[1], depth + 1), NEW_NAME.sub(rf"\g<1>{use}", text))


def with_definitions(text):
    needed = ""
    for definition in reversed(DEFINITIONS):
        if re.search(rf"\b{DEFINED_NAME.search(definition)[1]}\b", needed + text):
            needed = f"{definition} {needed}"
    return text.replace("@definitions ", needed)


@st.composite
def programs(draw):
    statement_end, (place, filling) = draw(st.sampled_from(STATEMENT_ENDS)), draw(st.sampled_from(LAYOUTS))
    text = re.sub(place, filling, with_definitions(Expansion(draw).of("program")))
    text = STATEMENT_END.sub(statement_end, text).replace("⏎", "\n")
    return Program(TWO_WAYS.sub(r"\1", text), TWO_WAYS.sub(r"\2", text))
