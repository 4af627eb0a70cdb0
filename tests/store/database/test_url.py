import socket
from urllib.parse import parse_qsl, urlsplit

import pytest

from dagfuse.errors import StorageError
from dagfuse.store import Database
from dagfuse.store.database.url import read_url

MANAGED = (
    "connect_timeout=10&keepalives=1&keepalives_idle=31&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000"
    "&channel_binding=prefer&gssencmode=disable&sslcompression=0&sslsni=1&client_encoding=UTF8&sslcertmode=allow"
    "&target_session_attrs=read-write&load_balance_hosts=disable&fallback_application_name=other&replication=false"
)


async def ask(home, url, query="SELECT 1"):
    async with Database(home, url) as database, database.connection() as conn:
        return await conn.fetchval(query)


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("postgres://me:a%40b+#?@db/x", [{"user": "me", "password": "a@b+#?", "host": "db", "dbname": "x"}]),
        ("postgresql://db/?port=6432&dbname=x", [{"host": "db", "port": "6432", "dbname": "x"}]),
        ("postgresql://ignored?host=/run/pg&password=a+b", [{"host": "/run/pg", "password": "a+b"}]),
        (
            "postgresql://[::1]:1,%2Ftmp,b:2",
            [{"host": "[::1]", "port": "1"}, {"host": "/tmp"}, {"host": "b", "port": "2"}],
        ),
        ("postgresql://db?hostaddr=127.0.0.1&ssl=true", [{"host": "127.0.0.1", "sslmode": "require"}]),
        ("postgresql://?requiressl=1&", [{"sslmode": "require"}]),
    ],
)
def test_it_is_read_as_libpq_reads_it(url, hosts):
    found = [dict(parse_qsl(urlsplit(dsn).query)) for dsn in read_url(url, {}).dsns]
    assert found == [host | {"application_name": "dagfuse"} for host in hosts]


@pytest.mark.parametrize(
    "parameter",
    [
        *("channel_binding=require", "gssencmode=require", "require_auth=scram-sha-256", "requirepeer=postgres"),
        *("sslcertmode=require", "sslcrldir=/crl", "sslsni=0", "sslmode=hunter2", "oauth_client_secret=hunter2"),
        *("connect_timeout=soon", "port=hunter2", "port=70000", "service=absent", "min_protocol_version=3.2"),
        *("hostaddr=127.0.0.1&sslmode=verify-full", "sslrootcert=system&sslmode=require"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(parameter):
    with pytest.raises(StorageError, match=parameter.partition("=")[0]) as raised:
        read_url(f"postgresql://me:hunter2@db/x?{parameter}", {})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "url", ["host=db password=hunter2", "postgresql://me:a@hunter2@db", "postgres://me:hunter2/@db"]
)
def test_a_malformed_one_is_not_quoted(url):
    with pytest.raises(StorageError, match="not a usable URL") as raised:
        read_url(url, {})
    assert "hunter2" not in str(raised.value)


def test_a_requirement_counts_in_the_environment_and_in_a_service_too(tmp_path):
    with pytest.raises(StorageError, match=r"PGCHANNELBINDING.*channel_binding"):
        read_url("postgresql://db", {"PGCHANNELBINDING": "require"})
    (tmp_path / "services").write_text("[strict]\nchannel_binding=require\nsslmode=verify-ca\n")
    environment = {"PGSERVICEFILE": str(tmp_path / "services"), "PGSERVICE": "strict", "PGSSLMODE": "disable"}
    with pytest.raises(StorageError, match="channel_binding"):
        read_url("postgresql://db", environment)
    assert "sslmode=verify-ca" in read_url("postgresql://db?channel_binding=prefer", environment).dsns[0]


async def test_settings_reach_the_server_and_one_that_it_lacks_is_named(home, database_url):
    url = f"{database_url}&{MANAGED}&application_name=mine&options=-c%20work_mem%3D5MB&lock_timeout=7s"
    settings = "SELECT array(SELECT current_setting(unnest('{application_name,work_mem,lock_timeout}'::text[])))"
    assert await ask(home, url, settings) == ["mine", "5MB", "7s"]
    with pytest.raises(StorageError, match="sslmoed"):
        await ask(home, f"{database_url}&sslmoed=require")


async def test_tls_passwords_and_keepalives_over_tcp(pooler, home):
    verified = pooler.url(query=f"{MANAGED}&sslmode=verify-full&sslrootcert={pooler.certificate}")
    async with Database(home, verified) as database, database.connection() as conn:
        assert conn._transport.get_extra_info("ssl_object").getpeercert()
        sock = conn._transport.get_extra_info("socket")
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 3
    for query, complaint in [
        ("sslrootcert=system", "certificate verify failed"),
        (f"sslmode=verify-ca&sslrootcert={home}/absent", "Check sslrootcert"),
        ("password=wrong", "authentication failed"),
    ]:
        with pytest.raises(StorageError, match=complaint):
            await ask(home, pooler.url(query=query))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert await ask(home, pooler.url().replace("@", f"@127.0.0.1:{closed.getsockname()[1]},")) == 1
