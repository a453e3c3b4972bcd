"""Tallystick's own events. They pass as they were written; the write path judges them."""

from tallystick.importers.fields import Json, label, moment
from tallystick.importers.reader import Reader
from tallystick.importers.run import Event
from tallystick.ledger.events import EVENT_MODELS
from tallystick.ledger.json import dump_json


class Native(Reader):
    name = "native events"

    written = b""
    """The bytes of the record being read, which keep its numbers exact."""

    @staticmethod
    def recognises(record: Json) -> bool:
        return label(record, "type") in EVENT_MODELS or record.keys() >= {"id", "type", "run"}

    def read(self, record: Json) -> None:
        added = {} if "fleet" in record else {"fleet": self.log.fleet}
        names_source = record.get("type") in ("run.started", "run.finished")
        if names_source and "source" not in record and self.log.source:
            added["source"] = self.log.source
        data = self.written
        if added and record:
            data = dump_json(added)[:-1] + b"," + data[1:]
        self.log.events.append(Event(data, self.written, moment(record, "at"), is_native=True))
