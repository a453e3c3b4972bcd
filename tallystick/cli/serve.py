import gc
import logging
import signal
import sys
from contextlib import closing
from pathlib import Path

from tallystick.cli.common import location, opened, warn
from tallystick.cli.options import command, file_option, option
from tallystick.ledger.errors import UsageError


@command()
@option("--host", default="127.0.0.1", help="the address to listen on; other machines need a token")
@option("--port", default=8400, help="0 picks a free one")
@option(
    "--webhook", metavar="URL", help="post high bands, waiting approvals and spent budgets here"
)
@file_option("--tls-cert", help="serve HTTPS with this (PEM)")
@file_option("--tls-key", help="its key, if kept apart")
def main(
    host: str, port: int, webhook: str | None, tls_cert: Path | None, tls_key: Path | None
) -> int:
    from tallystick.server.access import is_loopback
    from tallystick.server.server import Server, bind
    from tallystick.server.service import Service
    from tallystick.streams.client.connect import kind_of
    from tallystick.streams.client.transport import Address

    where = location()
    if kind_of(where) == "server":
        raise UsageError(f"{where} is a server already; name a folder or a kafka:// ledger")
    if tls_key and not tls_cert:
        raise UsageError("--tls-key needs --tls-cert")
    webhook_address = Address.parse(webhook) if webhook else None
    logging.basicConfig(format="%(asctime)s %(message)s")

    with closing(bind(host, port)) as listener, opened(create=True) as ledger:
        service = Service(ledger, where, webhook_address)
        is_open = service.tokens.by_hash() is None
        address = f"[{host}]" if ":" in host else host
        url = f"http{'s' if tls_cert else ''}://{address}:{listener.getsockname()[1]}"

        def ready() -> None:
            # Spares the collector a walk through every library, which a proposal would wait for.
            gc.freeze()
            # A full collection also walks every active run, so it is made rare.
            gc.set_threshold(700, 10, 1000)
            warn(f"Serving {where} at {url}")
            if is_open:
                warn(
                    "No token yet: your user on this machine has every right, and others have none."
                )
            if not (is_loopback(host) or tls_cert):
                warn("Without --tls-cert or a proxy in front, tokens cross the network in clear.")

        # The writer's thread gives up the interpreter at every SQLite call, and needs it back soon.
        sys.setswitchinterval(0.0005)
        # uvicorn raises the signal again once it has drained; the ledger must still be closed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: sys.exit(0))
        server = Server(service, ready, tls_cert, tls_key)
        server.run([listener])
    return 0 if server.started else 1
