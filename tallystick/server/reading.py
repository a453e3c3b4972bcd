"""Reads run in child processes of low priority, where they cannot hold up the gate."""

import asyncio
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from multiprocessing.connection import Connection as Pipe
from multiprocessing.connection import Pipe as make_pipe
from typing import Any

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError, TallystickError
from tallystick.server.limits import Limits
from tallystick.streams.client.connect import connect

_MOST_WAITING = 64


class Reader:
    """Calls the methods of one class, in a child that starts on first use and after a crash."""

    def __init__(self, location: str, served: str, limits: Limits) -> None:
        """`served` is `module.Class` in this package."""
        self._location, self._served = location, served
        self._seconds, self._niceness = limits.read_seconds, limits.reader_niceness
        self._turns = ThreadPoolExecutor(1, "tallystick-read")
        self._waiting = 0
        self.damaged: frozenset[str] = frozenset()
        """The fleets that the served class's `damaged` named after its last call."""
        self._child: tuple[subprocess.Popen[bytes], Pipe, str] | None = None

    async def call(self, method: str, *arguments: object) -> Any:
        if self._waiting >= _MOST_WAITING:
            raise LedgerUnavailableError("too many reads are waiting; ask again shortly")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._turns.submit(self._call, method, arguments))
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._turns.shutdown(wait=False, cancel_futures=True)
        if child := self._child:
            child[0].kill()
        self._turns.shutdown()
        self._stop()

    def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        if self._child is None or self._child[0].poll() is not None:
            self._stop()
            self._child = self._start()
        pipe = self._child[1]
        try:
            pipe.send((method, arguments))
            if not pipe.poll(self._seconds):
                self._stop()
                raise LedgerUnavailableError(
                    f"the read was stopped after {self._seconds:g} seconds"
                )
            outcome, self.damaged = pipe.recv()
        except (EOFError, OSError):
            self._stop()
            raise LedgerUnavailableError("the process that reads the ledger died") from None
        if isinstance(outcome, TallystickError):
            raise outcome
        return outcome

    def _start(self) -> tuple[subprocess.Popen[bytes], Pipe, str]:
        ours, theirs = make_pipe()
        scratch = tempfile.mkdtemp(prefix="tallystick-")
        words = [self._served, self._location, str(theirs.fileno()), scratch, str(self._niceness)]
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the server, which then stops its children.
            )
        return process, ours, scratch

    def _stop(self) -> None:
        if self._child is not None:
            (process, pipe, scratch), self._child = self._child, None
            process.kill()
            process.wait()
            pipe.close()
            shutil.rmtree(scratch, ignore_errors=True)


def _serve(served: str, location: str, pipe: Pipe) -> None:
    module, name = served.split(".")
    kind = getattr(importlib.import_module(f"tallystick.server.{module}"), name)
    target = None
    while True:
        method, arguments = pipe.recv()
        try:
            target = target or kind(connect(location))
            outcome = getattr(target, method)(*arguments)
        except TallystickError as error:
            outcome = error
        except Exception as error:
            traceback.print_exc()
            outcome = LedgerError(
                f"reading failed with {type(error).__name__}; see the server's log"
            )
        pipe.send((outcome, frozenset(target.damaged if target else ())))


def _main(served: str, location: str, descriptor: str, scratch: str, niceness: str) -> None:
    os.nice(int(niceness))
    tempfile.tempdir = scratch
    # The pipe closes when the server dies, however it dies.
    with suppress(EOFError, ConnectionError), closing(Pipe(int(descriptor))) as pipe:
        _serve(served, location, pipe)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
