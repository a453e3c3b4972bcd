import logging
import socket
from contextlib import closing
from datetime import datetime
from pathlib import Path

from click import DateTime

from tallystick.cli.common import location, opened, warn
from tallystick.cli.options import command, file_option, flag, option
from tallystick.ledger.errors import UsageError


@command()
@option("--host", default="127.0.0.1", help="the address to listen on; other machines need a token")
@option("--port", default=8400, help="0 picks a free one")
@option(
    "--webhook", metavar="URL", help="post high bands, waiting approvals and spent budgets here"
)
@option(
    "--digest",
    type=DateTime(["%H:%M"]),
    metavar="HH:MM",
    help="also post a digest, daily at this local time",
)
@option("--console-url", metavar="URL", help="where people reach this server, for alerts' links")
@flag("--hide-calls", help="keep agents' commands and arguments out of alerts")
@file_option("--tls-cert", help="serve HTTPS with this (PEM)")
@file_option("--tls-key", help="its key, if kept apart")
def main(
    host: str,
    port: int,
    webhook: str | None,
    digest: datetime | None,
    console_url: str | None,
    hide_calls: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
) -> int:
    from tallystick.server.server import bind, serve, url_of
    from tallystick.server.service import Service
    from tallystick.server.webhook import Alerting
    from tallystick.streams.client.connect import kind_of
    from tallystick.streams.client.transport import Address

    where = location()
    if kind_of(where) == "server":
        raise UsageError(f"{where} is a server already; name a folder or a kafka:// ledger")
    if tls_key and not tls_cert:
        raise UsageError("--tls-key needs --tls-cert")
    if digest and not webhook:
        raise UsageError("--digest needs --webhook; `tallystick digest` prints one")
    receiver = Address.parse(webhook) if webhook else None
    if console_url:
        Address.parse(console_url)
    logging.basicConfig(format="%(asctime)s %(message)s")

    with closing(bind(host, port)) as listener, opened(create=True) as ledger:
        everywhere = listener.getsockname()[0] in ("0.0.0.0", "::")
        name = socket.gethostname() if everywhere else host
        console = (console_url or url_of(listener, name, secure=bool(tls_cert))).rstrip("/")
        at = digest.time() if digest else None
        alerting = Alerting(receiver, console, not hide_calls, at) if receiver else None
        service = Service(ledger, where, alerting)
        return 0 if serve(service, listener, host, warn, tls_cert, tls_key) else 1
