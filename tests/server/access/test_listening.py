import re
import shlex
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from fastapi import FastAPI
from typer.testing import CliRunner

from loadbay.cli import app
from loadbay.core.errors import DefinitionError
from loadbay.server.listener import Transport, listening
from tests.server.serving import Client
from tests.support import LOADBAY

PAGE = (Path(__file__).parents[3] / "docs/access.md").read_text(encoding="utf-8")


def command(root, *words, typed=None):
    done = CliRunner().invoke(app, ["-C", str(root), *words], input=typed, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout.strip()


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    (folder / "cert.pem").write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM))
    (folder / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def test_a_first_start_with_tls_prints_a_link_and_heeds_the_commands(tmp_path, monkeypatch):
    monkeypatch.delenv("LOADBAY_TOKEN", raising=False)
    write_certificate(tmp_path)
    words = shlex.split("serve --host localhost --port 0 --tls-cert cert.pem --tls-key key.pem")
    with subprocess.Popen([LOADBAY, *words], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"Listening on (https://\S+)", process.stderr.readline())[1]
            link = re.search(rf"Sign in at {url}(\S+)", process.stderr.readline())[1]
            with Client(url) as client:
                client.verify = str(tmp_path / "cert.pem")
                assert "Secure" in client.get(link).headers["Set-Cookie"]
                assert client.get("/metrics").status_code == 200
                command(tmp_path, "user", "sign-out", "admin")
                assert client.get("/metrics").status_code == 401
                assert client.get(command(tmp_path, "user", "link").removeprefix(url)).headers["Location"] == "/"
                client.headers["Authorization"] = f"Bearer {command(tmp_path, 'token', 'add', 'monitor')}"
                assert client.get("/metrics").status_code == 200
                command(tmp_path, "token", "remove", "monitor")
                assert client.get("/metrics").status_code == 401
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("host", "transport", "message"),
    [
        ("0.0.0.0", Transport(), "--allow-plain-http"),
        ("0", Transport(), "--allow-plain-http"),
        ("127.0.0.1", Transport(private_key=Path("key.pem")), "needs --tls-cert"),
        ("127.0.0.1", Transport(Path(__file__)), "PEM files"),
        ("127.0.0.1", Transport(Path("absent.pem")), "No such file"),
        ("127.0.0.1", Transport(proxies=["*"]), "--proxy takes an address"),
    ],
)
def test_an_unsafe_or_wrong_transport_is_refused(host, transport, message):
    with pytest.raises(DefinitionError, match=message), listening(FastAPI(), host, 0, transport):
        pass


def test_plain_http_beyond_loopback_can_be_allowed(monkeypatch):
    asked, create = [], socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda place, **_: asked.append(place) or create(("127.0.0.1", 0)))
    with listening(FastAPI(), "0.0.0.0", 0, Transport(allows_plain_http=True)):
        assert asked == [("0.0.0.0", 0)]


def test_the_documented_commands_run(tmp_path):
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        typed, _, words = line.rpartition("loadbay ")
        command(tmp_path, *shlex.split(words), typed=typed and shlex.split(typed)[1])
    assert command(tmp_path, "user", "list").splitlines()[-1].split()[:2] == ["night-shift", "operator"]
    assert command(tmp_path, "token", "list", "--json") == "[]"
