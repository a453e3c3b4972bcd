"""The formats that can be imported: Tallystick's own, and those that other packages add."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import entry_points
from inspect import isabstract

from tallystick.importers.atif import Atif
from tallystick.importers.chat import BareChat, ChatEnvelope
from tallystick.importers.claude_code import ClaudeCode
from tallystick.importers.codex import Codex
from tallystick.importers.codex_exec import CodexExec
from tallystick.importers.copilot_cli import CopilotCli
from tallystick.importers.fields import Json
from tallystick.importers.gemini_cli import GeminiCli, GeminiStream
from tallystick.importers.inspect_ai import Inspect
from tallystick.importers.langfuse import Langfuse
from tallystick.importers.mini_swe_agent import MiniSweAgent
from tallystick.importers.native import Native
from tallystick.importers.opencode import OpenCode
from tallystick.importers.openhands import OpenHands, OpenHandsEvaluation, OpenHandsSdk
from tallystick.importers.otel_sdk import OtelSdk
from tallystick.importers.otlp import Otlp
from tallystick.importers.reader import Reader
from tallystick.importers.swe_agent import SweAgent
from tallystick.importers.transcript import Transcript
from tallystick.ledger.errors import InputError, TallystickError, UsageError

ENTRY_POINT_GROUP = "tallystick.importers"

BUILT_IN: tuple[type[Reader], ...] = (
    Native,
    ClaudeCode,
    Codex,
    CodexExec,
    GeminiCli,
    GeminiStream,
    CopilotCli,
    OpenCode,
    Otlp,
    OtelSdk,
    Langfuse,
    MiniSweAgent,
    SweAgent,
    Atif,
    Inspect,
    OpenHandsSdk,
    OpenHands,
    OpenHandsEvaluation,
    ChatEnvelope,
    BareChat,
    Transcript,
)


def reader_for(record: Json) -> type[Reader] | None:
    """The first that recognises the record, and so reads its whole file. Plugins come first."""
    for plugin in plugins():
        # It is shown the records of every format, which need not have the keys that it expects.
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            if plugin.recognises(record):
                return plugin
    return next((reader for reader in BUILT_IN if reader.recognises(record)), None)


@cache
def plugins() -> tuple[type[Reader], ...]:
    """The installed readers, by name. Without one of them, its logs could be misread."""
    readers = []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        about = f"the importer {entry.name} ({entry.value})"
        try:
            reader = entry.load()
        except Exception as error:
            raise UsageError(f"{about} cannot be loaded: {error!r}") from None
        is_reader = isinstance(reader, type) and issubclass(reader, Reader)
        if not is_reader or isabstract(reader) or not hasattr(reader, "name"):
            raise UsageError(f"{about} must be a Reader with `name`, `recognises` and `read`")
        readers.append(reader)
    return tuple(readers)


@contextmanager
def plugin_faults(reader: Reader) -> Iterator[None]:
    """Whatever a plugin raises refuses the input that it was reading."""
    try:
        yield
    except TallystickError:
        raise
    except Exception as error:
        if type(reader) not in plugins():
            raise
        raise InputError(f"the importer {reader.name} failed on it: {error!r}") from None
