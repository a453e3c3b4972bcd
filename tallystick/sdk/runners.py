"""The SDK is written once, as coroutines. A runner decides whether they block or suspend."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Runner(Protocol):
    async def sleep(self, seconds: float) -> None: ...

    async def io(self, work: Callable[[], T]) -> T: ...

    async def user(self, work: Callable[[], Any]) -> Any:
        """Runs the user's code, which may return something to await."""


class Blocking:
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def io(self, work: Callable[[], T]) -> T:
        return work()

    async def user(self, work: Callable[[], Any]) -> Any:
        result = work()
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("an async function needs tallystick.AsyncLedger")
        return result


class Suspending:
    def __init__(self, threads: ThreadPoolExecutor) -> None:
        """The ledger has `threads` of its own, since slow tools can fill those of the loop."""
        self._threads = threads

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def io(self, work: Callable[[], T]) -> T:
        # Cancelling a task must not drop a record that is still queued.
        return await asyncio.shield(asyncio.wrap_future(self._threads.submit(work)))

    async def user(self, work: Callable[[], Any]) -> Any:
        result = await asyncio.to_thread(work)
        return await result if inspect.isawaitable(result) else result


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Under `Blocking` nothing suspends, so one step runs it all, with no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking call was suspended")
