import logging

from tallystick.cli.common import location, stop_on_signal
from tallystick.cli.options import command, partitions_option
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable
from tallystick.streams.client.connect import kind_of


@command()
@partitions_option
def main(partitions: int | None) -> None:
    if kind_of(location()) != "kafka":
        raise UsageError("only a Kafka ledger has workers; give --ledger kafka://host:port/name")
    stop = stop_on_signal()
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(message)s"))
    log = logging.getLogger("tallystick.worker")
    log.addHandler(handler)
    log.setLevel(logging.INFO)

    from tallystick.streams.kafka.worker import serve

    serve(location(), stop, partitions)
    log.info("stopped")


class _Printable(logging.Formatter):
    """The reason for a refusal may repeat what an agent sent."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))
