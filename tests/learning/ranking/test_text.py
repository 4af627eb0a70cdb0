import pytest

from dagfuse.learning.ranking.intent import Intent
from dagfuse.learning.ranking.ranker import Ranker
from dagfuse.learning.ranking.tool_index import ToolIndex, passages
from dagfuse.learning.ranking.tool_text import ToolText
from dagfuse.learning.ranking.words import words

UNITS = {"properties": {"options": {"properties": {"unit": {"enum": ["celsius"], "description": "scale"}}}}}
TOOLS = [
    ToolText.of("fs:readTextFile", "Gives what is stored at a path", {}),
    ToolText.of("search:bing", "使用必应搜索指定的关键词", {}),
    ToolText.of("sky:forecast", "查询城市天气", UNITS),
    ToolText.of("issue-tracker:create", None, {"properties": {"assigneeName": True}}),
]


def found(query):
    index = ToolIndex(TOOLS, None)
    return [TOOLS[place].id for place in Ranker(index).rank(index.query(Intent.of(query, None))).tools]


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("reading files", "fs:readTextFile"),
        ("ＲＥＡＤ", "fs:readTextFile"),
        ("北京的天气", "sky:forecast"),
        ("in celsius", "sky:forecast"),
        ("which scale", "sky:forecast"),
        ("assignee", "issue-tracker:create"),
        ("tracker", "issue-tracker:create"),
    ],
)
def test_bm25_searches_names_servers_descriptions_and_parameters(query, tool):
    assert found(query)[0] == tool


@pytest.mark.parametrize("query", ["giraffe", "the of and", "\0\ud800", "/a" * 500_000])
def test_bm25_gives_no_tool_that_shares_no_word(query):
    assert found(query) == []


def test_chinese_words_are_not_drowned_by_an_english_model(encoder):
    index = ToolIndex(TOOLS, {text: encoder.encode(text).whole for text in passages(TOOLS)})
    misled = encoder.encode(TOOLS[1].description)
    assert TOOLS[index.scores(Intent.of("北京的天气查询", misled)).argmax()].id == "sky:forecast"


def test_words_are_split_at_every_kind_of_joint():
    assert words("getHTMLPage list_open-issues") == ["get", "html", "page", "list", "open", "issu"]


def test_a_tools_text_is_bounded_and_storable():
    endless = {"properties": {}}
    endless["properties"]["child"] = endless
    text = ToolText.of("a:b", "nul\0 lone\ud800 " + "long " * 10_000, endless)
    assert text.description.startswith("nul lone? long") and len(text.description) == 2000
    assert text.parameters.split() == ["child"] * 4
