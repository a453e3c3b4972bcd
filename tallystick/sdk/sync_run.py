"""`AsyncRun`, for code that blocks."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

from tallystick.sdk.async_run import AsyncRun
from tallystick.sdk.runners import finish
from tallystick.sdk.types import ToolOptions

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncRun, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Run", P], T]:
    def blocking(self: "Run", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._run, *args, **kwargs))

    functools.update_wrapper(blocking, method)
    return blocking


def _refuse_async(function: object) -> None:
    if inspect.iscoroutinefunction(function):
        raise TypeError("an async function needs tallystick.AsyncLedger")


class Run:
    """Get one from `Ledger.run`. Threads may share it."""

    def __init__(self, run: AsyncRun) -> None:
        self._run = run
        finish(run.__aenter__())

    @property
    def name(self) -> str:
        return self._run.name

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        finish(self._run.__aexit__(kind, error, trace))

    @overload
    def tool(
        self, function: Callable[P, T], /, **options: Unpack[ToolOptions]
    ) -> Callable[P, T]: ...
    @overload
    def tool(
        self, /, **options: Unpack[ToolOptions]
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Wraps a function so that each call of it is gated and recorded."""
        if function is None:
            return functools.partial(self.tool, **options)
        _refuse_async(function)
        gated = self._run._gated(function, options)

        @functools.wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return finish(gated(*args, **kwargs))

        return blocking

    def call(
        self, function: Callable[..., T], args: Mapping[str, Any], /, **options: Unpack[ToolOptions]
    ) -> T:
        """Runs `function(**args)` once the gate allows it, and records the result."""
        _refuse_async(function)
        calling: Coroutine[Any, Any, Any] = self._run.call(function, args, **options)
        result: T = finish(calling)
        return result

    usage = _blocking(AsyncRun.usage)
    message = _blocking(AsyncRun.message)
    observe = _blocking(AsyncRun.observe)
    claim = _blocking(AsyncRun.claim)
    checkpoint = _blocking(AsyncRun.checkpoint)
    check = _blocking(AsyncRun.check)
    obey = _blocking(AsyncRun.obey)
    status = _blocking(AsyncRun.status)
    deliver = _blocking(AsyncRun.deliver)
    fail = _blocking(AsyncRun.fail)
