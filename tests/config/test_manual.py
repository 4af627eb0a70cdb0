"""docs/configuration.md says what the code does."""

import json
import re
from pathlib import Path

import pytest

from dagfuse.config import Config, load_config
from dagfuse.config.mistakes import SECTION_KEYS, SERVER_KEYS

MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")


def under(heading):
    return MANUAL.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize("section", SECTION_KEYS)
def test_every_setting_is_listed_with_its_default(section):
    rows = re.findall(r"^\| `(\w+)` \| `(.+?)` \|", under(f"`{section}`"), re.MULTILINE)
    assert {key: json.loads(default) for key, default in rows} == Config().model_dump(by_alias=True)[section]


def test_every_server_key_is_listed():
    assert [key for key in SERVER_KEYS if f"`{key}`" not in under("Servers")] == []


def test_the_example_loads(save):
    example = re.search(r"```jsonc\n(.+?)```", MANUAL, re.DOTALL)[1]
    assert list(load_config(save(example)).mcp_servers) == ["files", "tracker"]
