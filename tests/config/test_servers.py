"""Each client's dialect."""

import os
from pathlib import Path

import pytest

from dagfuse.config import UPSTREAM_MARK, configured_secrets, load_config
from dagfuse.errors import ConfigError


def read(**entry):
    return load_config({"mcpServers": {"a": entry}}).mcp_servers["a"]


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("${SET}/${env:SET}", "é/é"),
        ("${SET:-other}", "é"),
        ("${UNSET:-a:b}${UNSET:-}", "a:b"),
        ("${EMPTY:-other}${EMPTY}", "other"),
        ("${UNSET:-${SET}}", "é"),
        ("${INDIRECT}", "${SET}"),
        ("${OWN}", "from the entry"),
        ("a${/}b${pathSeparator}", f"a{os.sep}b{os.sep}"),
        ("$SET ${1} ${row.id} ${", "$SET ${1} ${row.id} ${"),
    ],
)
def test_variables(monkeypatch, written, expanded):
    for name, value in {"SET": "é", "EMPTY": "", "INDIRECT": "${SET}"}.items():
        monkeypatch.setenv(name, value)
    server = read(command="a", args=[written], env={"OWN": "from the entry"})
    assert (server.args, server.problem) == ([expanded], None)


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"url": "https://example.com", "headers": {"Key": "${UNSET}"}}, "set UNSET"),
        ({"command": "a", "env": {"KEY": "${input:api-key}"}}, "set DAGFUSE_INPUT_API_KEY"),
        ({"command": "${command:python.interpreterPath}"}, "only inside VS Code"),
        ({"command": "a", "envFile": "gone.env"}, "gone.env does not exist"),
        ({"type": "ws", "url": "ws://example.com"}, '"ws"'),
    ],
)
def test_a_server_that_cannot_start_says_why_and_spares_the_others(entry, problem):
    servers = load_config({"mcpServers": {"bad": entry, "good": {"command": "a"}}}).mcp_servers
    assert problem in servers["bad"].problem
    assert servers["good"].problem is None


def test_vs_code_workspace_file(save, tmp_path, user_folder, monkeypatch):
    monkeypatch.setenv("DAGFUSE_INPUT_API_KEY", "typed")
    save('# note\r\nexport A="two words"\r\nB=file\r\n'.encode("utf-16"), "app/.env")
    entry = {
        "type": "stdio",
        "command": "node",
        "args": ["${workspaceFolder}", "${workspaceFolderBasename}", "${userHome}", "${input:region}", 80],
        "env": {"B": "${input:api-key}", "DEBUG": True, "GONE": None},
        "envFile": "${workspaceFolder}/.env",
        "roots": ["docs", "~/notes"],
    }
    inputs = [{"id": "api-key", "password": True}, {"id": "region", "default": "eu"}]
    server = load_config(save({"inputs": inputs, "servers": {"a": entry}}, "app/.vscode/mcp.json")).mcp_servers["a"]
    assert server.args == [str(tmp_path / "app"), "app", str(user_folder), "eu", "80"]
    assert server.env == {"A": "two words", "B": "typed", "DEBUG": "true"}
    assert server.cwd == str(tmp_path / "app")
    assert server.roots == [str(tmp_path / "app" / "docs"), str(user_folder / "notes")]


def test_vs_code_settings(save):
    mcp = {"inputs": [{"id": "host", "default": "example.com"}], "servers": {"a": {"url": "https://${input:host}"}}}
    config = load_config(save({"editor.fontSize": 12, "[python]": {}, "mcp": mcp}, "settings.json"))
    assert config.mcp_servers["a"].url == "https://example.com"


def test_cursors_own_file_takes_the_working_directory_as_the_workspace(save, tmp_path):
    path = save({"mcpServers": {"a": {"command": "a", "args": ["${workspaceFolder}"]}}}, "user/.cursor/mcp.json")
    assert load_config(path).mcp_servers["a"].args == [str(tmp_path / "project")]


def test_claude_code_adds_the_project_that_we_are_in(save, tmp_path, monkeypatch):
    project = tmp_path / "project"
    document = {
        "mcpServers": {name: {"command": "user's"} for name in ("shared", "replaced", "off")},
        "projects": {
            str(project): {"mcpServers": {"replaced": {"command": "project's"}}, "disabledMcpServers": ["off"]},
            f"{project}2": {"mcpServers": {"elsewhere": {"command": "a"}}},
        },
    }
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    servers = load_config(save(document, "user/.claude.json")).mcp_servers
    assert {name: (server.command, server.cwd) for name, server in servers.items() if not server.disabled} == {
        "shared": ("user's", None),
        "replaced": ("project's", str(project)),
    }


@pytest.mark.parametrize("spelling", ["http", "streamable-http", "streamableHttp", "streamable_http"])
def test_spellings_of_http(spelling):
    assert read(type=spelling, url="https://example.com").type == "http"


@pytest.mark.parametrize(
    "words",
    [
        ["/home/me/.local/bin/dagfuse", "serve"],
        ["C:\\Tools\\dagfuse.exe", "serve", "--config", "a.json"],
        ["uvx", "dagfuse@latest", "serve"],
        ["uvx", "--from", "git+https://example.com/dagfuse", "dagfuse", "serve"],
        ["python", "-m", "dagfuse", "serve"],
        ["sh", "-c", "cd /srv && exec dagfuse serve"],
    ],
)
def test_dagfuse_is_never_its_own_upstream(words):
    assert load_config({"mcpServers": {"gateway": {"command": words[0], "args": words[1:]}}}).mcp_servers == {}


@pytest.mark.parametrize("args", [["server-filesystem", "/src/dagfuse"], ["--directory", "/src/dagfuse", "a", "serve"]])
def test_a_server_that_only_mentions_dagfuse_is_kept(args):
    assert read(command="npx", args=args).args == args


def test_a_dagfuse_that_was_started_as_an_upstream_starts_none(monkeypatch):
    monkeypatch.setenv(UPSTREAM_MARK, "1")
    assert "starts none of its own" in read(command="./wrapper.sh").problem


def test_secrets_are_told_from_other_values():
    local = {
        "command": "a",
        "args": ["--api-key", "in-a-flag", "--token=in-an-option", "--root", "/srv/data", "pg://me:p%40ssword@db/x"],
        "env": {
            "GITHUB_PAT": "by-its-name",
            "OTHER": "a1b2c3d4e5f6a7b8c9d0e1f2",
            "HEADERS": '{"Authorization": "Bearer inside-json"}',
            "TOKEN_FILE": "/run/token",
            "NODE_ENV": "production",
            "MAX_TOKENS": "100000",
            "USE_AUTH": "true",
        },
    }
    headers = {"Authorization": "Bearer in-a-header", "Accept": "application/json"}
    remote = {
        "url": "https://example.com/0f1e2d3c4b5a69788796a5b4/mcp?region=europe&apiKey=in-a-query",
        "headers": headers,
    }
    assert configured_secrets(load_config({"mcpServers": {"local": local, "remote": remote}})) == {
        *("in-a-flag", "in-an-option", "p%40ssword", "p@ssword", "by-its-name", "a1b2c3d4e5f6a7b8c9d0e1f2"),
        *(
            "Bearer inside-json",
            "inside-json",
            "Bearer in-a-header",
            "in-a-header",
            "in-a-query",
            "0f1e2d3c4b5a69788796a5b4",
        ),
    }


@pytest.mark.parametrize(
    ("entry", "secret"),
    [
        ({"args": ["serve", "${SHOP_TOKEN}"]}, "from a variable"),
        ({"args": ["https://plain-key@shop.example/1"]}, "plain-key"),
        ({"args": ["pg://me:two words@db/x"]}, "two words"),
        ({"args": ["--password=two words"]}, "two words"),
        ({"env": {"DB": "Server=a;Password=two words;User=me"}}, "two words"),
        ({"env": {"DB": "host=a password='two words' user=me"}}, "two words"),
        ({"args": ["--config", r'{"password": "pa\"ss\u00e9 word"}']}, 'pa"ssé word'),
        ({"oauth": {"clientSecret": "the-clients"}}, "the-clients"),
    ],
)
def test_a_secret_is_known_wherever_it_stands(entry, secret, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from a variable")
    assert secret in configured_secrets(load_config({"mcpServers": {"shop": {"command": "a", **entry}}}))


def test_a_user_or_a_folder_is_no_secret(monkeypatch):
    monkeypatch.setenv("DATA_DIR", "/srv/some/data")
    args = ["${DATA_DIR}", "postgresql://postgres@db/x", "ssh://deployer@host"]
    assert configured_secrets(load_config({"mcpServers": {"db": {"command": "a", "args": args}}})) == set()


def test_a_tilde_in_an_argument_is_the_home_folder():
    home = str(Path.home())
    args = ["~", "~/notes", "--root=~/notes", "a~/b", "~1.2", "q=~/x"]
    assert read(command="a", args=args).args == [home, f"{home}/notes", f"--root={home}/notes", *args[3:]]


def test_clients_own_oauth_settings(monkeypatch):
    monkeypatch.setenv("SECRET", "s")
    cursor = read(
        url="https://a.example", auth={"CLIENT_ID": "c", "CLIENT_SECRET": "${env:SECRET}", "scopes": ["a"]}
    ).oauth
    assert (cursor.client_id, cursor.client_secret, cursor.scopes) == ("c", "s", ["a"])
    claude = read(url="https://a.example", oauth={"clientId": "c", "callbackPort": 8080, "scopes": "a b"}).oauth
    assert (claude.client_id, claude.redirect_uri, claude.scopes) == ("c", "http://localhost:8080/callback", ["a", "b"])
    assert read(url="https://a.example", oauth=False, auth="oauth").oauth.client_id is None


@pytest.mark.parametrize("pattern", ["(", "error|"])
def test_an_error_pattern_that_cannot_work_is_a_mistake(pattern):
    with pytest.raises(ConfigError, match="errorPattern"):
        read(command="a", errorPattern=pattern)
