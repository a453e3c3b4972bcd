"""Runs the application under uvicorn."""

import gc
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import uvicorn

from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.server.access import is_loopback
from tallystick.server.app import build_app
from tallystick.server.service import Service
from tallystick.streams.memory import MemoryFleet

_MOST_CONNECTIONS = 8192


def bind(host: str, port: int) -> socket.socket:
    """A socket bound to the address.

    Not yet listening: a client is refused, and not left hanging, until the server is ready.
    """
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, OverflowError, TypeError) as error:
        listener.close()
        cause = getattr(error, "strerror", None) or error
        raise TallystickError(f"cannot listen on {host} port {port}: {cause}") from None
    return listener


def url_of(listener: socket.socket, host: str, *, secure: bool) -> str:
    address = f"[{host}]" if ":" in host else host
    return f"http{'s' if secure else ''}://{address}:{listener.getsockname()[1]}"


def serve(
    service: Service,
    listener: socket.socket,
    host: str,
    warn: Callable[[str], None],
    certificate: Path | None,
    key: Path | None,
) -> bool:
    """Takes over this process until a signal stops it. Whether the server started."""
    is_open = service.tokens.by_hash() is None
    url = url_of(listener, host, secure=bool(certificate))

    def ready() -> None:
        _warm_up()
        # Spares the collector a walk through every library, which a proposal would wait for.
        gc.freeze()
        # A full collection also walks every active run, so it is made rare.
        gc.set_threshold(700, 10, 1000)
        warn(f"Serving {service.location} at {url}")
        if is_open:
            warn("No token yet: your user on this machine has every right, and others have none.")
        if not (is_loopback(host) or certificate):
            warn("Without --tls-cert or a proxy in front, tokens cross the network in clear.")

    # The writer's thread gives up the interpreter at every SQLite call, and needs it back soon.
    sys.setswitchinterval(0.0005)
    # uvicorn raises the signal again once it has drained; the ledger must still be closed.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    server = Server(service, ready, certificate, key)
    server.run([listener])
    return server.started


def _warm_up() -> None:
    """Builds the validators and parsers that the first proposals would otherwise wait for."""
    fleet, call = MemoryFleet(), {"action": "a", "tool": "bash", "args": {"command": "ls > a"}}
    steps = {"run.started": {}, "action.proposed": call, "action.done": call, "usage.recorded": {}}
    for kind, fields in steps.items():
        fleet.send({"id": kind, "type": kind, "run": "warm-up", **fields})


class Server(uvicorn.Server):
    def __init__(
        self,
        service: Service,
        ready: Callable[[], None],
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        config = uvicorn.Config(
            build_app(service),
            log_config=None,
            access_log=False,
            ws="none",
            lifespan="on",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        try:
            config.load()
        except OSError as error:
            raise UsageError(f"cannot use the certificate {certificate}: {error}") from None
        super().__init__(config)
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._ready()
