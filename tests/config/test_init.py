import json
import subprocess
import sys
from functools import reduce
from operator import getitem

import pytest

from dagfuse.config import load_config
from dagfuse.config.clients import applications_folder
from tests.support.servers import CallLog


@pytest.fixture
def desktop_file():
    return applications_folder() / "Claude" / "claude_desktop_config.json"


def servers(*names, **more):
    return {"mcpServers": {name: {"command": name} for name in names} | more}


def test_it_imports_from_every_client_and_changes_none(dagfuse, save, desktop_file, tmp_path):
    itself = {"command": "uvx", "args": ["dagfuse", "serve"]}
    projects = {str(tmp_path / "project"): servers("here"), str(tmp_path / "other"): servers("there")}
    files = [
        save(servers("desktop", gateway=itself), desktop_file),
        save(servers("code", "desktop") | {"projects": projects}, "user/.claude.json"),
        save(servers("cursor", code={"command": "another"}, broken={"args": 1}), "user/.cursor/mcp.json"),
        save({"mcp": {"servers": {"editor": {"command": "a"}}}}, applications_folder() / "Code/User/settings.json"),
        save("{ not json", applications_folder() / "Code/User/mcp.json"),
        save(servers("strangers"), "project/.mcp.json"),
    ]
    before = [file.read_bytes() for file in files]

    done = dagfuse("init", "--no-check")

    assert done.exit_code == 0
    imported = load_config(None).mcp_servers
    assert list(imported) == ["desktop", "code", "here", "cursor", "editor"]
    assert imported["code"].command == "code"
    assert [file.read_bytes() for file in files] == before
    for remark in (
        "desktop: it is already there",
        "code: another server has that name",
        "broken.args should be a list",
    ):
        assert remark in done.output
    for pointer in ("VS Code was left out", "dagfuse init .mcp.json", f"{tmp_path / 'other'}, run init in that folder"):
        assert pointer in done.output
    if sys.platform != "win32":
        assert (tmp_path / "home/config.json").stat().st_mode & 0o077 == 0


def test_an_imported_server_means_the_same_and_its_secrets_stay_variables(dagfuse, save, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    save("A=1", "app/.env")
    entry = {
        "command": "./server",
        "args": ["${workspaceFolder}/data", "${input:region}"],
        "env": {"KEY": "${env:KEY}"},
        "envFile": ".env",
        "roots": ["docs"],
    }
    source = save({"inputs": [{"id": "region", "default": "eu"}], "servers": {"a": entry}}, "app/.vscode/mcp.json")
    dagfuse("init", "--no-check", source)
    assert load_config(None).mcp_servers == load_config(source).mcp_servers
    assert "hunter2" not in (tmp_path / "home/config.json").read_text()


def test_an_existing_config_only_gains_and_a_second_run_changes_nothing(dagfuse, save):
    own = save('{\n  // mine\n  "mcpServers": { "a": { "command": "a", "trustHints": false } },\n  "policy": {},\n}')
    arguments = ("init", "--no-check", "--config", own, save(servers("a", "b"), "client.json"))
    dagfuse(*arguments)
    once = own.read_text()
    dagfuse(*arguments)
    assert own.read_text() == once
    assert "// mine" in once
    assert {name: server.trust_hints for name, server in load_config(own).mcp_servers.items()} == {
        "a": False,
        "b": True,
    }


def test_a_config_with_a_mistake_is_left_alone(dagfuse, save):
    own = save('{"polcy": {}}')
    done = dagfuse("init", "--config", own, save(servers("a"), "client.json"))
    assert (done.exit_code, own.read_text()) == (1, '{"polcy": {}}')
    assert "polcy" in done.output


def test_a_clients_file_that_serves_as_the_config_is_not_added_to(dagfuse, save, desktop_file):
    before = save(servers("a"), desktop_file).read_bytes()
    save(servers("b"), "user/.cursor/mcp.json")
    assert "left out b" in dagfuse("init", "--no-check", "--config", desktop_file).output
    assert desktop_file.read_bytes() == before


def test_connect_adds_an_entry_that_works_once_and_keeps_a_backup(dagfuse, save, desktop_file):
    before = save(servers("a") | {"theme": "dark"}, desktop_file).read_bytes()
    dagfuse("init", "--no-check", "--connect")
    assert "already lists dagfuse" in dagfuse("init", "--no-check", "--connect").output

    assert [backup.read_bytes() for backup in desktop_file.parent.glob("*.bak")] == [before]
    after = json.loads(desktop_file.read_text())
    entry = after["mcpServers"].pop("dagfuse")
    assert after == json.loads(before)
    usage = subprocess.run([entry["command"], *entry["args"], "--help"], capture_output=True, text=True, check=True)
    assert "serve [OPTIONS]" in usage.stdout


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        (".cursor/mcp.json", ["mcpServers"]),
        (".vscode/mcp.json", ["servers"]),
        (".vscode/settings.json", ["mcp", "servers"]),
        ("app.code-workspace", ["settings", "mcp", "servers"]),
    ],
)
def test_connect_puts_the_entry_where_that_client_looks(dagfuse, save, name, keys):
    path = save("{}", name)
    dagfuse("init", "--connect", path)
    assert list(reduce(getitem, keys, json.loads(path.read_text()))) == ["dagfuse"]


def test_with_no_client_it_still_gives_a_config_and_the_entry(dagfuse, tmp_path):
    done = dagfuse("init")
    assert "Found no file" in done.output
    assert '"dagfuse": {' in done.output
    written = json.loads((tmp_path / "home/config.json").read_text())
    assert (tmp_path / "home" / written["$schema"]).is_file()


def test_it_lists_the_tools_that_will_run_unasked(dagfuse, save, tmp_path):
    entry = CallLog(tmp_path / "calls.log").server("db", only=["get", "set", "query"])
    assert "\n  db: get, query\n" in dagfuse("init", save(servers(db=entry), "client.json")).output
