"""What a format must provide. A new one is a subclass, listed in `formats.READERS`."""

from abc import ABC, abstractmethod
from typing import ClassVar

from tallystick.importers.fields import Json
from tallystick.importers.run import Log


class Reader(ABC):
    """Takes the JSON objects of one file in order: its lines, its array's items, or itself."""

    name: ClassVar[str]

    def __init__(self, log: Log) -> None:
        self.log = log

    @staticmethod
    @abstractmethod
    def recognises(record: Json) -> bool: ...

    @abstractmethod
    def read(self, record: Json) -> None:
        """Raises `InputError` to refuse this record alone."""

    def pause(self) -> None:  # noqa: B027
        """The file has no more for now."""

    def end(self) -> None:
        """The file has no more."""
        self.pause()


class ListReader(Reader):
    """For a file whose records are one run. It is read whole or refused whole."""

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.records: list[Json] = []

    def read(self, record: Json) -> None:
        self.records.append(record)
