"""`tallystick serve` as an operator starts and stops it."""

import datetime
import ipaddress
import socket

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.server.support import spawned
from tests.support import Cli, event


def write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    path.write_bytes(
        builder.add_extension(here, False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


def test_it_serves_https_and_stops_cleanly(tmp_path, monkeypatch):
    certificate = write_certificate(tmp_path / "server.pem")
    with spawned(tmp_path / "ledger", "--tls-cert", certificate) as site:
        assert site.url.startswith("https://127.0.0.1:")
        assert "certificate" in site.cli("token", "list", code=1).err
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        [*_, gate] = site.cli.append([event("action.proposed", action="a", tool="refund")])
        assert gate["decision"] == "ask"
        site.process.terminate()
        assert site.process.wait() == 0
        assert "Traceback" not in site.said()


def test_wrong_usage_is_explained_before_a_ledger_is_made(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in cli("serve", "--port", port, code=1).err
        assert "server already" in Cli(f"http://127.0.0.1:{port}")("serve", code=2).err
    assert "URL" in cli("serve", "--port", 0, "--webhook", "file:///tmp/x", code=2).err
    assert not cli.ledger.exists()
