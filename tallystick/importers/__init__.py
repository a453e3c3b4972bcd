"""Readers of the logs that agents write. What is named here is for readers of your own."""

from tallystick.importers.reader import ListReader, Reader
from tallystick.importers.run import Log, Run
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage

__all__ = ["Call", "ListReader", "Log", "Reader", "Result", "Run", "Usage"]
