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


def test_claude_codes_permissions_become_rules_also_for_servers_that_are_there(dagfuse, save):
    own = save('{"mcpServers": {"db": {"command": "db"}}, "policy": {"deny": ["a:b" /* mine */]}}')
    save(servers("db", "my.mail", "web"), "user/.claude.json")
    denied = ["mcp__db__drop", "mcp__my_mail", "mcp__*__delete_*", "mcp__gone", "Bash(rm *)", "mcp__db__set(key:a)"]
    save({"permissions": {"deny": denied}, "deniedMcpServers": [{"serverName": "web"}]}, "user/.claude/settings.json")
    save({"permissions": {"ask": ["mcp__db__*"], "allow": ["mcp__web"]}}, "project/.claude/settings.local.json")
    for _ in range(2):
        dagfuse("init", "--no-check", "--config", own)
    config = load_config(own)
    assert config.policy.deny == ["a:b", "db:drop", "my.mail:*", "db:delete_*", "my.mail:delete_*", "web:delete_*"]
    assert (config.policy.ask, config.policy.allow) == (["db:set", "db:*"], [])
    assert config.mcp_servers["web"].disabled and "/* mine */" in own.read_text()


def test_settings_that_cannot_be_read_keep_that_clients_servers_out(dagfuse, save):
    save(servers("db"), "user/.claude.json")
    save('{"permissions": ', "user/.claude/settings.json")
    assert "Claude Code was left out" in dagfuse("init", "--no-check").output
    assert load_config(None).mcp_servers == {}


def test_a_tool_that_any_client_has_off_stays_off(dagfuse, save, desktop_file):
    save(servers(db={"command": "db", "excludeTools": ["drop"]}), desktop_file)
    save(servers(db={"command": "db", "disabledTools": ["drop", "set"]}), "user/.cursor/mcp.json")
    dagfuse("init", "--no-check")
    config = load_config(None)
    assert (config.mcp_servers["db"].disabled_tools, config.policy.deny) == (["drop"], ["db:set"])


def test_a_project_switches_off_only_its_own_servers(dagfuse, save, tmp_path):
    project = servers("local") | {"disabledMcpServers": ["local", "shared"], "disabledMcpjsonServers": ["checked_in"]}
    state = save(servers("shared") | {"projects": {str(tmp_path / "project"): project}}, "user/.claude.json")
    done = dagfuse("init", "--no-check", state, save(servers("checked_in"), "project/.mcp.json"))
    off = {name: server.disabled for name, server in load_config(None).mcp_servers.items()}
    assert off == {"shared": False, "local": True, "checked_in": True}
    assert "added shared, although Claude Code has it off" in done.output
    assert load_config(state).mcp_servers["shared"].disabled


def test_a_sandboxed_server_of_a_vs_code_profile_is_not_started_without_one(dagfuse, save):
    entries = {"servers": {"boxed": {"type": "stdio", "command": "a", "sandboxEnabled": True}}}
    profile = save(entries, applications_folder() / "Code/User/profiles/-1a2b/mcp.json")
    assert "added boxed, switched off: VS Code runs it in a sandbox" in dagfuse("init", "--connect").output
    assert load_config(None).mcp_servers["boxed"].disabled
    assert "sandbox" in load_config(profile).mcp_servers["boxed"].problem
    assert json.loads(profile.read_text())["servers"]["dagfuse"]["type"] == "stdio"


def test_it_proposes_lazy_for_the_local_servers_that_would_always_start(dagfuse, save):
    client = save(servers("a", b={"command": "b", "lazy": True}, c={"url": "http://127.0.0.1:1/mcp"}), "client.json")
    assert (
        'will start a.\nTo start one only when a program needs it, give it "lazy"'
        in dagfuse("init", "--no-check", client).output
    )
