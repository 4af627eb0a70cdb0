"""A real PgBouncer in front of the tests' PostgreSQL. It also gives them TCP, TLS and a password."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from dagfuse.store.cluster.account import access_to
from tests.store.samples import until

SETTINGS = """
[databases]
session = {server} pool_mode=session pool_size=15
transaction = {server} pool_mode=transaction
statement = {server} pool_mode=statement
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users
client_tls_sslmode = allow
client_tls_key_file = {folder}/key.pem
client_tls_cert_file = {folder}/cert.pem
"""


class Pooler:
    def __init__(self, port, certificate):
        self.port = port
        self.certificate = certificate

    def url(self, mode="session", query=""):
        return f"postgresql://dagfuse:hunter2+#@127.0.0.1:{self.port}/{mode}?{query}"

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
async def pooler(database_url):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program or not shutil.which("openssl"):
        pytest.skip("needs pgbouncer and openssl")
    parts = urlsplit(database_url)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # PgBouncer refuses root too, so it takes the server's own account and way to the socket.
        access = stack.enter_context(access_to(Path(parse_qs(parts.query)["host"][0])))
        with socket.create_server(("127.0.0.1", 0)) as free:
            made = Pooler(free.getsockname()[1], folder / "cert.pem")
        server = f"host={access.path} dbname={parts.path[1:]}"
        (folder / "settings").write_text(SETTINGS.format(server=server, port=made.port, folder=folder))
        (folder / "users").write_text('"dagfuse" "hunter2+#"')
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem"
        names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *request.split(), *names.split()], cwd=folder, check=True, capture_output=True)
        for path in (folder, *folder.iterdir()):
            os.chown(path, access.options.get("user", -1), -1)
        process = stack.enter_context(subprocess.Popen([program, "-q", folder / "settings"], **access.options))
        stack.callback(process.kill)
        await until(made.is_listening)
        yield made
