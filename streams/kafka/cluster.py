"""Where a Kafka ledger is, how to log in, and clients that never wait without a limit."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    AuthorizationError,
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailedError,
)
from kafka.net.compat import KafkaNetClient

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError, UsageError

CONNECT_SECONDS = 5
REQUEST_SECONDS = 15
WAIT_SECONDS = 30
"""Longer than a failover of a worker or a broker, or the time-out of an abandoned transaction."""
MAX_RECORD_BYTES = 80 * 2**20
"""An entry or its content can be several times the size of the event that it came from."""

# It warns whenever another thread keeps its own waiting for a tenth of a second.
logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)

_BROKER = r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d{1,5})?"
_URL = re.compile(
    rf"kafka://(?P<brokers>{_BROKER}(,{_BROKER})*)/(?P<name>[A-Za-z0-9][A-Za-z0-9._-]{{0,199}})/?"
)
_VARIABLE_PREFIX = "TALLYSTICK_KAFKA_"
_VARIABLES = {
    "SECURITY_PROTOCOL": "security_protocol",
    "SSL_CAFILE": "ssl_cafile",
    "SSL_CERTFILE": "ssl_certfile",
    "SSL_KEYFILE": "ssl_keyfile",
    "SSL_PASSWORD": "ssl_password",
    "SASL_MECHANISM": "sasl_mechanism",
    "SASL_USERNAME": "sasl_plain_username",
    "SASL_PASSWORD": "sasl_plain_password",
}
_CHOICES = {
    "SECURITY_PROTOCOL": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "SASL_MECHANISM": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
}


@dataclass(slots=True)
class Cluster:
    url: str
    name: str
    brokers: list[str]
    security: dict[str, str] = field(repr=False)
    wait_seconds: float

    @staticmethod
    def parse(url: str, wait_seconds: float = WAIT_SECONDS) -> "Cluster":
        match = _URL.fullmatch(url)
        if match is None:
            raise UsageError(
                "a Kafka ledger is kafka://host:port/name, or kafka://host:port,host:port/name; "
                "a name has letters, digits, '.', '_' and '-', and credentials go in "
                f"{_VARIABLE_PREFIX} variables"
            )
        return Cluster(url, match["name"], match["brokers"].split(","), _security(), wait_seconds)

    def topic(self, kind: str) -> str:
        return f"{self.name}.{kind}"

    def admin(self, request_seconds: int = 3) -> Any:
        """Its calls block, so by default they give up soon enough to report a dead cluster."""
        return self._connect(KafkaAdminClient, {"request_timeout_ms": request_seconds * 1000})

    def consumer(self, **options: object) -> Any:
        defaults = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "allow_auto_create_topics": False,
            "fetch_max_bytes": 16 * 2**20,
            "metrics_enabled": False,
        }
        return self._connect(KafkaConsumer, defaults | options)

    def producer(self, **options: object) -> Any:
        defaults = {
            "enable_idempotence": True,
            "allow_auto_create_topics": False,
            "batch_size": 256 * 2**10,
            "max_request_size": MAX_RECORD_BYTES,
            "max_block_ms": REQUEST_SECONDS * 1000,
            "metrics_enabled": False,
        }
        return self._connect(KafkaProducer, defaults | options)

    def learn_brokers(self, admin: Any) -> None:
        """So that the cluster can be found again when the broker in the URL is down."""
        found = [f"{b['host']}:{b['port']}" for b in admin.describe_cluster()["brokers"]]
        self.brokers = list(dict.fromkeys(self.brokers + found))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except AuthorizationError as error:
            raise LedgerError(f"{self.url}: Kafka's ACLs do not allow this: {error}") from error
        except KafkaError as error:
            raise LedgerUnavailableError(f"{self.url}: {error}") from error

    def _connect(self, kind: Any, options: dict[str, object]) -> Any:
        network: list[Any] = []

        def keep(**settings: object) -> Any:
            network.append(_Network(**settings))
            return network[0]

        defaults = {
            "bootstrap_servers": self.brokers,
            "client_id": "tallystick",
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "reconnect_backoff_max_ms": 500,
            "kafka_client": keep,
        }
        with _FailureLog() as causes:
            try:
                return kind(**defaults | self.security | options)
            except KafkaError as error:
                # A constructor that fails leaves its thread and sockets open.
                for client in network:
                    client.close()
                cause = causes.first or ("no answer" if type(error) is KafkaTimeoutError else error)
                raise LedgerUnavailableError(
                    f"cannot reach Kafka at {','.join(self.brokers)} ({cause})"
                ) from None


def discard(producer: Any) -> None:
    """Closes a producer without sending what it holds.

    Its own `close` flushes first, and gives up before closing if the flush times out.
    """
    producer._sender.force_close()
    producer._closed = True
    producer._unregister_cleanup()


class _Network(KafkaNetClient):  # type: ignore[misc]
    """kafka-python's network client, with two of its faults mended."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)
        build = self._manager._build_transport

        async def build_transport(node: object, timeout_at: float | None = None) -> Any:
            transport = await build(node, timeout_at=timeout_at)
            transport._sock_recv = partial(_receive, transport._sock_recv)
            return transport

        self._manager._build_transport = build_transport

    def await_ready(self, node_id: object, timeout_ms: int = 30_000) -> bool:
        """If this raises, a producer drops its request to a coordinator, and waits in vain."""
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except KafkaConnectionError:
            return False


def _receive(read: Callable[[], tuple[bytes, Exception | None]]) -> tuple[bytes, Exception | None]:
    """The library drops what it reads together with a hang-up, such as why a login was refused.

    This hands the bytes over. The next read finds the hang-up again.
    """
    data, error = read()
    return data, None if data else error


class _FailureLog(logging.Handler):
    """Catches why a connection failed (a port, a certificate, a password), which is only logged."""

    first: Exception | None = None

    def __enter__(self) -> "_FailureLog":
        logging.getLogger("kafka.net.manager").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("kafka.net.manager").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        errors = (item for item in record.args or () if isinstance(item, Exception))
        for error in errors:
            # A broker that refuses a login may hang up before its reason has been read.
            if self.first is None or isinstance(error, SaslAuthenticationFailedError):
                self.first = error


def _security() -> dict[str, str]:
    given = {
        name.removeprefix(_VARIABLE_PREFIX): value
        for name, value in os.environ.items()
        if name.startswith(_VARIABLE_PREFIX) and value
    }
    for name, value in given.items():
        variable = _VARIABLE_PREFIX + name
        if name not in _VARIABLES:
            raise UsageError(f"{variable} is not a setting; there are {', '.join(_VARIABLES)}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise UsageError(f"{variable} must be one of {', '.join(_CHOICES[name])}")
        if name.endswith("FILE") and not os.access(value, os.R_OK):
            raise UsageError(f"{variable}: cannot read {value}")
    protocol = given.get("SECURITY_PROTOCOL", "PLAINTEXT")
    for name in given.keys() - {"SECURITY_PROTOCOL"}:
        if (layer := name.partition("_")[0]) not in protocol:
            raise UsageError(
                f"{_VARIABLE_PREFIX}{name} is set, but {_VARIABLE_PREFIX}SECURITY_PROTOCOL is "
                f"{protocol}, which has no {layer}"
            )
    for name in ("SASL_MECHANISM", "SASL_USERNAME", "SASL_PASSWORD"):
        if "SASL" in protocol and name not in given:
            raise UsageError(f"{protocol} needs {_VARIABLE_PREFIX}{name}")
    return {_VARIABLES[name]: value for name, value in given.items()}
