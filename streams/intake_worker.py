"""A child process that takes batches through intake, and the parent's handle on it.

It is a fresh interpreter, not a fork, so it shares no thread, lock or `__main__` with its parent.
It writes nothing, and it ends when its socket closes, however the parent dies.
"""

import gc
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from tallystick.ledger.keys import LedgerKeys
from tallystick.streams.client.connection import RawEvent, Receipt
from tallystick.streams.intake import Item, Prepared, examine
from tallystick.streams.snapshots import code_version

_LENGTH_BYTES = 8
_BOOT = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main(sys.argv[1])"
_as_tuple = attrgetter(*Prepared.__slots__)
"""A tuple is pickled and loaded in a third of the time of an instance."""


class IntakeWorker:
    """Its methods raise `OSError` or `EOFError` once the process is gone."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent.
            )

    def greet(self, keys: LedgerKeys) -> bool:
        """Waits for it to start. False if it has other code, as it would after an upgrade."""
        _send(self._socket, pickle.dumps((keys.ledger_id, keys.secret)))
        return _receive(self._socket) == _version()

    def examine(self, events: Sequence[RawEvent]) -> bytes:
        """What `unpack` reads. A second thread may send its batch while the first one waits."""
        with self._sending:
            _send(self._socket, pickle.dumps(events, pickle.HIGHEST_PROTOCOL))
            self._receiving.acquire()  # Answers come in the order of their batches.
        try:
            return _receive(self._socket)
        finally:
            self._receiving.release()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with self._sending, self._receiving:
            self._socket.close()


def unpack(packed: bytes) -> list[Item]:
    return [item if isinstance(item, Receipt) else Prepared(*item) for item in pickle.loads(packed)]


def _version() -> bytes:
    return code_version() + repr(Prepared.__slots__).encode()


def _pack(items: list[Item]) -> bytes:
    plain = [item if isinstance(item, Receipt) else _as_tuple(item) for item in items]
    return pickle.dumps(plain, pickle.HIGHEST_PROTOCOL)


def _send(peer: socket.socket, message: bytes) -> None:
    peer.sendall(len(message).to_bytes(_LENGTH_BYTES) + message)


def _receive(peer: socket.socket) -> bytes:
    return _read(peer, int.from_bytes(_read(peer, _LENGTH_BYTES)))


def _read(peer: socket.socket, size: int) -> bytes:
    """In one call if it can: after each, the thread waits for a busy writer to lend it the GIL."""
    data = b""
    while len(data) < size:
        if not (more := peer.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data


def main(descriptor: str) -> None:
    parent = socket.socket(fileno=int(descriptor))
    parent.setblocking(True)
    gc.set_threshold(50_000)  # A batch makes many objects, and hardly a cycle.
    with suppress(EOFError, ConnectionError), parent:
        ledger_id, secret = pickle.loads(_receive(parent))
        keys = LedgerKeys(ledger_id, secret, bytes(32))  # It signs nothing.
        _send(parent, _version())
        while True:
            _send(parent, _pack(examine(pickle.loads(_receive(parent)), keys)))
