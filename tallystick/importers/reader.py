"""What a format must provide: a subclass, listed in `registry.BUILT_IN` or by entry point."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import ClassVar

from tallystick.importers.fields import Json
from tallystick.importers.run import Log


class Reader(ABC):
    """Takes the JSON objects of one file in order: its lines, its array's items, or itself."""

    name: ClassVar[str]
    """Of the format, for the summary of an import."""

    def __init__(self, log: Log) -> None:
        self.log = log

    @staticmethod
    @abstractmethod
    def recognises(record: Json) -> bool:
        """Whether a file with this among its first records is in the format."""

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
        self._breaks = [0]

    def read(self, record: Json) -> None:
        self.records.append(record)

    def break_list(self) -> None:
        """The next record starts another JSON array."""
        self._breaks.append(len(self.records))

    def lists(self) -> list[list[Json]]:
        """The records, array by array."""
        bounds = pairwise([*self._breaks, len(self.records)])
        return [self.records[start:end] for start, end in bounds if start < end]
