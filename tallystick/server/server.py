"""Runs the application under uvicorn."""

import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.server.app import build_app
from tallystick.server.service import Service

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
