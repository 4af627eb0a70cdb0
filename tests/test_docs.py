"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dagfuse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DEMO = {
    "mcpServers": {"demo": {"command": sys.executable, "args": ["-m", "dagfuse.demo.upstream"]}},
    "policy": {"allow": ["*"]},
}


def examples(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```$", re.DOTALL | re.MULTILINE)
    found = [(page.name, code) for page in PAGES for code in pattern.findall(page.read_text(encoding="utf-8"))]
    assert found
    return found


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def database(home, database_url, monkeypatch):
    monkeypatch.setenv("DAGFUSE_DATABASE_URL", database_url)


async def test_every_program_runs_against_the_demo_server(database):
    async with dagfuse.open(DEMO) as fuse:
        for page, code in examples("ts"):
            reply = await fuse.execute(code)
            assert reply.status == "ok", (page, code, reply.error)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_every_python_example_runs(database, loop):
    for page, example in examples("python"):
        code = example.replace("asyncio", loop)
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert done.stdout.startswith("ok "), (page, done.stdout, done.stderr)


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]+`", "", page.read_text(encoding="utf-8"))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
