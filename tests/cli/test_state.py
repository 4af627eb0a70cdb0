import json


def test_state_is_listed_shown_and_cleared(cli):
    program = 'for (const key of ["seen:1", "seen:2", "list\\x1b[2J"]) await mcp.state.set(key, [key.length])'
    assert cli("run", "-", stdin=program).exit_code == 0
    listed = cli("state").stdout
    assert "seen:2" in listed and "\x1b[2J" not in listed
    assert json.loads(cli("state", "seen:1").stdout) == [6]

    assert cli("state", "clear").exit_code == 2
    assert cli("state", "clear", "seen:").stdout == "Deleted 2 keys.\n"
    assert "has no key 'seen:1'" in cli("state", "delete", "seen:1").stderr
    assert [entry["value"] for entry in json.loads(cli("state", "--json").stdout)["state"]] == [[8]]
