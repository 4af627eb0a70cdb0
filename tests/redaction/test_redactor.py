import json
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagfuse.redaction import Redactor, literal_secrets

SECRET = "hunter2-hunter2"
PIECES = ["api", "Key", "token", "page", "pass", "word", "db", "://", "x1", "İ", *"_- :=@/\\\n'\"`[{"]
redactor = Redactor(["Bearer from-the-config", 'qu"ote\\d'])


@pytest.mark.parametrize(
    "key",
    [
        *("password", "PASSWORD", "db_password", "newPassword2", "passwd", "passphrase", "DB_PASS", "client_secret"),
        *("token", "accessToken", "GITHUB_TOKEN", "Authorization", "Set-Cookie", "credentials"),
        *("apiKey", "APIKey", "apikey", "x-api-key", "AWS_SECRET_ACCESS_KEY", "private_key"),
        *("SecretString", "password_hash", "passwordConfirmation", "api_tokens"),
    ],
)
def test_a_secret_key_in_data_text_and_code(key):
    assert redactor.value({key: SECRET}) == {key: "[REDACTED]"}
    assert redactor.may_find_in(json.dumps({key: 1}))
    assert redactor.text(f"{key}={SECRET}") == f"{key}=[REDACTED]"
    assert redactor.code(f'f({{ "{key}": "abc" }})') == f'f({{ "{key}": "***" }})'


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_quick_look_misses_nothing_and_code_keeps_its_length(key, text):
    data = {key: text}
    assert redactor.value(data) == data or redactor.may_find_in(json.dumps(data, ensure_ascii=False))
    assert len(redactor.code(key + text)) == len(key + text)


def test_keys_that_only_sound_secret():
    keys = ["max_tokens", "maxTokens", "tokenCount", "nextPageToken", "page_token", "NextToken", "token_type", "key"]
    keys += ["tokenizer", "passwordPolicy", "hasPassword", "author", "primary_key", "secretary", "passed", "PWD"]
    data = dict.fromkeys(keys, "some-value-123") | {"password": None, "secret": False, "token": ""}
    assert redactor.value(data) == data
    assert not any(redactor.is_secret(key, value) for key, value in data.items())


@pytest.mark.parametrize(
    "text",
    [
        f"postgresql://me:{SECRET}@host/db",
        f"redis://:{SECRET}@host",
        f"https://host/path?a=1&access_token={SECRET}&b=2",
        f"Server=x;Pwd={SECRET};",
        f"Authorization: Basic {SECRET}",
        f"curl -H 'X: Bearer {SECRET}'",
        f"mysql --password {SECRET}",
        f"CREATE USER me WITH PASSWORD '{SECRET}'",
        f"ALTER USER me IDENTIFIED BY '{SECRET}'",
        f"<wsse:Password>{SECRET}</wsse:Password>",
        "password=hunter2.hunter",
        f"password: {SECRET}\nuser: me",
        f"İİİ {{ password: 'a b {SECRET}' }}",
        json.dumps({"password": f'a"b {SECRET}'}),
        json.dumps(json.dumps({"a": json.dumps({"apiKey": SECRET})})),
        json.dumps({"token": [SECRET], "credentials": {"user": "me", "pin": SECRET}}),
        json.dumps({"name": "password", "value": SECRET}),
        f'{{"token": "{SECRET}…',
        "ghp_" + "hunter2" * 5,
        "sk-proj-" + "hunter2" * 5,
        "xoxb-1-" + "hunter2" * 2,
        "eyJhunter2hunter2.eyJhunter2hunter2.hunter2",
        "-----BEGIN RSA " + "PRIVATE KEY-----\nhunter2\nhunter2\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_inside_text(text):
    assert "hunter2" not in redactor.text(text)
    assert redactor.may_find_in(json.dumps(text))
    code = f"await send({json.dumps(text, ensure_ascii=False)})"
    assert "hunter2" not in redactor.code(code)
    assert len(redactor.code(code)) == len(code)


@pytest.mark.parametrize(
    "code",
    [
        'const apiKey = "hunter2"',
        "let token: string = 'hunter2'",
        "f({ password:\n  `hunter2` })",
        'headers["Authorization"] = "Basic hunter2"',
        'headers.set("x-api-key", "hunter2")',
        'const token = args.token ?? "hunter2"',
        'f({ password: args.live ? "hunter2" : "hunter2" })',
        'const re = /"/; f({ password: "hunter2" })',
        'const text = `${f({ password: "hunter2" })}`',
        "// the password=hunter2",
        'f({ password: "hunter2',
        'f("from-the-config")',
    ],
)
def test_secrets_in_code(code):
    masked = redactor.code(code)
    assert redactor.finds_secret(code)
    assert "hunter2" not in masked and "from-the" not in masked
    assert (len(masked), masked.count("\n")) == (len(code), code.count("\n"))
    assert not redactor.finds_secret(masked)


@pytest.mark.parametrize(
    "code",
    [
        "f({ password: args.password, token, max_tokens: 100, pageToken: 'abc123' })",
        "const token = (await mcp.auth.login({})).token; f(`Bearer ${token}`, `?token=${token}`)",
        'f({ authorization: "Bearer " + token, url: "https://x/?token=" + token + "&a=1" })',
        'console.log("Enter your password: " + name + " please")',
        'const shown = ok ? token : "none"',
        'if (token === "(") throw new Error("Invalid token: expired")',
        'let password = ""',
        'f("UPDATE users SET password = $1", "https://example.com:8080/@me", "task-management-system-overview")',
        'f("SELECT * FROM a JOIN b ON a.token = b.token WHERE password = crypt($1, password)")',
        'f("const token = await login(); apiKey = process.env.KEY; def check(password: str): pass")',
        'const columns = ["password", "email"]',
        "// token: the one from the login call",
    ],
)
def test_code_with_no_secret_is_left_alone(code):
    assert redactor.code(code) == code


def test_a_secret_is_masked_wherever_else_it_shows():
    data = {"a": f"sent {SECRET}!", "token": SECRET, "pin": {"password": 4821}, "b": ["4821", 4821, "148210"]}
    masked = {"a": "sent [REDACTED]!", "token": "[REDACTED]", "pin": {"password": "[REDACTED]"}}
    assert redactor.value(data) == masked | {"b": ["[REDACTED]", "[REDACTED]", "148210"]}
    nested = {"credentials": {"type": "service", "pin": SECRET}, "log": f"service {SECRET}"}
    assert redactor.value(nested)["log"] == "service [REDACTED]"
    assert redactor.text("cut: from-the-co…") == "cut: [REDACTED]…"
    assert redactor.may_find_in(json.dumps('qu"ote\\d'))
    assert redactor.text(json.dumps('qu"ote\\d')) == '"[REDACTED]"'
    many = [{"token": f"tok-{number:06}", "note": f"is tok-{number:06}."} for number in range(200)]
    assert {row["note"] for row in redactor.value(many)} == {"is [REDACTED]."}


def test_a_key_may_stand_in_a_pair_or_be_telling_only_beside_a_user():
    data = [[["Authorization", SECRET], ["Accept", "*/*"]], {"user": "me", "pass": "abc"}, {"pass": 9, "pwd": "/srv"}]
    masked = [[["Authorization", "[REDACTED]"], ["Accept", "*/*"]], {"user": "me", "pass": "[REDACTED]"}, data[2]]
    assert redactor.value(data) == masked


def test_a_secret_that_is_a_word_spoils_no_name_or_key():
    assert redactor.value({"value": "value", "token": "value"}) == {"value": "[REDACTED]", "token": "[REDACTED]"}
    knowing = redactor.knowing(["value"])
    assert knowing.code('f({ value: r.value }, "value") // value') == 'f({ value: r.value }, "*****") // *****'
    assert not knowing.finds_secret("f(args.password).value")
    assert redactor.value({"from-the-config": 1}) == {"[REDACTED]": 1}


def test_a_literal_with_escapes_is_masked_as_the_program_got_it():
    knowing = redactor.knowing(literal_secrets(r"const password = 'it\'s \u00e9\x41\\'"))
    assert knowing.text("sent it's éA\\.") == "sent [REDACTED]."


@pytest.mark.parametrize(
    "spell", [json.dumps, repr, quote_plus, lambda secret: json.dumps(json.dumps(secret)).replace("/", "\\\\/")]
)
def test_a_known_secret_is_masked_however_it_is_escaped(spell):
    secret = 'hunter "2" é/\'x'
    knowing, text = Redactor([secret]), f"refused {spell(secret)}"
    assert "hunter" not in knowing.text(text)
    assert knowing.may_find_in(json.dumps(text, ensure_ascii=False))


def test_a_key_as_a_urls_user():
    assert redactor.text("https://9f8e7d6c5b4a39281706f5e4@host/1") == "https://[REDACTED]@host/1"
    assert redactor.text("ssh://continuous-integration@host") == "ssh://continuous-integration@host"


def test_a_programs_secrets_are_masked_in_what_it_sends():
    code = 'const password = "two words"; await mcp.page.fill("#p", password); await mcp.page.fill("#k", args.apiKey)'
    knowing = redactor.knowing_program(code, {"apiKey": "k-123456", "env": '{"token": "a\\u00e9cdefgh"}'})
    assert knowing.value(["two words", "k-123456", "aécdefgh", "#p"]) == ["[REDACTED]"] * 3 + ["#p"]
