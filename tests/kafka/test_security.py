"""TLS, SASL and ACLs, on a broker that has them."""

import datetime
import ipaddress
import os
from contextlib import closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kafka import admin as acl

from tallystick.ledger.errors import LedgerError
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tests.kafka.support import Site, done, ids, on_kafka, require_kafka
from tests.support import Cli, event, eventually
from tools.kafka_broker import Cluster

pytestmark = on_kafka

# As in docs/kafka.md. A name that ends with a dot is a prefix.
RIGHTS = {
    "agent": [
        ("TOPIC", "intake", "WRITE"),
        ("TOPIC", "answers", "READ"),
        ("TOPIC", "meta", "READ"),
    ],
    "worker": [("TOPIC", "", "ALL"), ("GROUP", "", "READ"), ("TRANSACTIONAL_ID", "", "WRITE")],
}
ANY_RULE = acl.ACLFilter(
    None,
    None,
    acl.ACLOperation.ANY,
    acl.ACLPermissionType.ANY,
    acl.ResourcePatternFilter(acl.ResourceType.ANY, None, acl.ACLResourcePatternType.ANY),
)


def self_signed(path, name):
    """Writes a key and its certificate to `path`, and the certificate alone beside it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + certificate.public_bytes(pem))
    path.with_suffix(".crt").write_bytes(certificate.public_bytes(pem))


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    require_kafka()
    folder = tmp_path_factory.mktemp("secured")
    for name in ("broker", "owner"):
        self_signed(folder / f"{name}.pem", name)
    login = "org.apache.kafka.common.security"
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=owner",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "owner.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": (
            f'{login}.plain.PlainLoginModule required user_agent="agent-password";'
        ),
        "listener.name.login.scram-sha-512.sasl.jaas.config": (
            f"{login}.scram.ScramLoginModule required;"
        ),
    }
    listeners = {"LOGIN": "SASL_SSL", "MUTUAL": "SSL"}
    with (
        Cluster(folder, listeners=listeners, settings=settings) as cluster,
        closing(Site(cluster.address(), folder)) as site,
    ):
        grant(site)
        site.start_worker(
            "--partitions",
            2,
            url=f"kafka://{cluster.address('LOGIN')}/{site.name}",
            env=os.environ | login_as(cluster, "worker", "SCRAM-SHA-512"),
        )
        yield cluster, site


def grant(site):
    with site.admin() as admin:
        user = acl.UserScramCredentialUpsertion("worker", "SCRAM-SHA-512", "worker-password")
        admin.alter_user_scram_credentials([user])
        rules = [rule(site, name, *right) for name, rights in RIGHTS.items() for right in rights]
        assert not admin.create_acls(rules)["failed"]


def rule(site, name, resource, kind, operation, permission="ALLOW"):
    pattern = acl.ResourcePattern(
        acl.ResourceType[resource],
        site.topic(kind),
        acl.ACLResourcePatternType["LITERAL" if kind else "PREFIXED"],
    )
    effect = acl.ACLPermissionType[permission]
    return acl.ACL(f"User:{name}", "*", acl.ACLOperation[operation], effect, pattern)


def login_as(cluster, user, mechanism="PLAIN"):
    return {
        "TALLYSTICK_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "TALLYSTICK_KAFKA_SSL_CAFILE": str(cluster.folder / "broker.crt"),
        "TALLYSTICK_KAFKA_SASL_MECHANISM": mechanism,
        "TALLYSTICK_KAFKA_SASL_USERNAME": user,
        "TALLYSTICK_KAFKA_SASL_PASSWORD": f"{user}-password",
    }


@pytest.fixture
def agent_url(secured, monkeypatch):
    cluster, site = secured
    for name, value in login_as(cluster, "agent").items():
        monkeypatch.setenv(name, value)
    return f"kafka://{cluster.address('LOGIN')}/{site.name}"


def test_an_agents_acls_let_it_report_and_ask_and_nothing_more(agent_url):
    review = event("review.decided", action="a", decision="approve", reviewer="me")
    with closing(connect(agent_url)) as ledger:
        ledger.submit([event("action.proposed", action="a", tool="refund")], Sender("me"))
        with pytest.raises(LedgerError, match=r"ACLs do not allow.*control"):
            ledger.submit([review], Sender("me"))
        with pytest.raises(LedgerError, match="ACLs do not allow"):
            ledger.reader()
        assert ledger.status("default", "r")["requests"] == {"a": {"state": "waiting"}}


def test_a_worker_with_no_right_to_erase_says_so_and_still_halts(secured):
    _, site = secured
    item = done("denied", output="a secret")
    site.cli.append([item])
    denied = [("TOPIC", "", "ALTER_CONFIGS"), ("TOPIC", "", "DELETE"), ("GROUP", "erasure", "READ")]
    with site.admin() as admin:
        assert not admin.create_acls([rule(site, "worker", *d, "DENY") for d in denied])["failed"]
        eventually(lambda: "DENY" in str(admin.describe_acls(ANY_RULE)))

    said = site.cli("redact", item["id"], code=1).err
    assert f"{site.topic('content')} can still be read for about 24 h" in said
    assert f"{site.topic('intake')} can still be read, since its records cannot be deleted" in said
    site.cli("halt", "r", "--fleet", "denied")


def test_a_client_certificate_logs_in(secured, monkeypatch):
    cluster, site = secured
    monkeypatch.setenv("TALLYSTICK_KAFKA_SECURITY_PROTOCOL", "SSL")
    monkeypatch.setenv("TALLYSTICK_KAFKA_SSL_CAFILE", str(cluster.folder / "broker.crt"))
    monkeypatch.setenv("TALLYSTICK_KAFKA_SSL_CERTFILE", str(cluster.folder / "owner.crt"))
    monkeypatch.setenv("TALLYSTICK_KAFKA_SSL_KEYFILE", str(cluster.folder / "owner.pem"))
    cli, item = Cli(f"kafka://{cluster.address('MUTUAL')}/{site.name}"), done("mutual")
    cli.append([item])
    assert ids(cli.ledger, "mutual") == [item["id"]]
    cli("verify")


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("SASL_PASSWORD", "mistyped", "Invalid username or password"),
        ("SSL_CAFILE", "", "certificate verify failed"),
    ],
)
def test_a_failed_login_says_why(agent_url, monkeypatch, setting, value, cause):
    monkeypatch.setenv(f"TALLYSTICK_KAFKA_{setting}", value)
    assert cause in Cli(agent_url)("seal", code=1).err
