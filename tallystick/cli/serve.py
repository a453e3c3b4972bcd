import logging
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
    from tallystick.server.server import bind, serve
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
        return 0 if serve(service, listener, host, warn, tls_cert, tls_key) else 1
