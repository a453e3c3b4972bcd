import argparse
import gc
import logging
import signal
import sys
from contextlib import closing
from pathlib import Path

from tallystick.cli.common import opened, warn
from tallystick.ledger.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on (default: %(default)s); other machines need a token",
    )
    parser.add_argument(
        "--port", type=int, default=8400, help="0 picks a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--webhook", metavar="URL", help="post high bands, waiting approvals and spent budgets here"
    )
    parser.add_argument("--tls-cert", type=Path, metavar="FILE", help="serve HTTPS with this (PEM)")
    parser.add_argument("--tls-key", type=Path, metavar="FILE", help="its key, if kept apart")


def run(args: argparse.Namespace) -> int:
    from tallystick.server.access import is_loopback
    from tallystick.server.server import Server, bind
    from tallystick.server.service import Service
    from tallystick.streams.client.connect import kind_of, resolve_location
    from tallystick.streams.client.transport import Address

    location = resolve_location(args.ledger)
    if kind_of(location) == "server":
        raise UsageError(f"{location} is a server already; name a folder or a kafka:// ledger")
    if args.tls_key and not args.tls_cert:
        raise UsageError("--tls-key needs --tls-cert")
    webhook = Address.parse(args.webhook) if args.webhook else None
    logging.basicConfig(format="%(asctime)s %(message)s")

    with closing(bind(args.host, args.port)) as listener, opened(args, create=True) as ledger:
        service = Service(ledger, location, webhook)
        is_open = service.tokens.by_hash() is None
        host = f"[{args.host}]" if ":" in args.host else args.host
        url = f"http{'s' if args.tls_cert else ''}://{host}:{listener.getsockname()[1]}"

        def ready() -> None:
            # Spares the collector a walk through every library, which a proposal would wait for.
            gc.freeze()
            # A full collection also walks every active run, so it is made rare.
            gc.set_threshold(700, 10, 1000)
            warn(f"Serving {location} at {url}")
            if is_open:
                warn(
                    "No token yet: your user on this machine has every right, and others have none."
                )
            if not (is_loopback(args.host) or args.tls_cert):
                warn("Without --tls-cert or a proxy in front, tokens cross the network in clear.")

        # The writer's thread gives up the interpreter at every SQLite call, and needs it back soon.
        sys.setswitchinterval(0.0005)
        # uvicorn raises the signal again once it has drained; the ledger must still be closed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: sys.exit(0))
        server = Server(service, ready, args.tls_cert, args.tls_key)
        server.run([listener])
    return 0 if server.started else 1
