"""A run, as an agent's code sees it. `Run` is the same, without the `await`."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from hashlib import sha256
from types import TracebackType
from typing import Any, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.ledger.errors import UsageError
from tallystick.ledger.events import Outcome, Purpose
from tallystick.ledger.json import canonical
from tallystick.sdk import values
from tallystick.sdk.errors import DeniedError, HaltedError, OpenRequestError, PendingError
from tallystick.sdk.gating import Call, Gating
from tallystick.sdk.spool import log
from tallystick.sdk.steering import Steering, as_check_result
from tallystick.sdk.supervised import GAVE_UP
from tallystick.sdk.types import CheckResult, Json, Status, ToolOptions

P = ParamSpec("P")
T = TypeVar("T")

_MOST_CHANGES = 5


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]: ...
    @overload
    def __call__(self, function: Callable[P, T]) -> Callable[P, Awaitable[T]]: ...


class AsyncRun:
    """Get one from `AsyncLedger.run`. Tasks may share it."""

    def __init__(self, steering: Steering, start: Json | None = None) -> None:
        self._steering, self._gating = steering, Gating(steering, start or {})
        self._start = start
        self._finished = self._gave_up = False
        self._suspended: set[str] = set()
        """The calls at which a framework has stopped the agent, to resume it later."""

    @property
    def name(self) -> str:
        return self._steering.name

    async def __aenter__(self) -> Self:
        await self._begin()
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """A run that was interrupted, or that waits for a person, stays open to be resumed."""
        if self._finished or _comes_of_waiting(error):
            return
        if self._gave_up:
            await self.fail()
        elif error is None or (isinstance(error, SystemExit) and not error.code):
            try:
                await self.deliver()
            except OpenRequestError as pending:
                log.warning("%s; the run stays open", pending)
            except (DeniedError, HaltedError) as refusal:
                await self._end_with(refusal)
                raise
        elif isinstance(error, Exception | SystemExit):
            await self._end_with(error)

    async def _end_with(self, error: BaseException) -> None:
        halted = self._steering.status.state == "halted"
        await self._finish("halted" if halted else "failed", f"{type(error).__name__}: {error}")

    async def _begin(self) -> None:
        start, self._start = self._start, None
        if start is not None:
            await self._steering.record("run.started", **start)

    async def _record(self, kind: str, /, **fields: Any) -> None:
        await self._begin()
        await self._steering.record(kind, **values.snapshot(fields))

    @overload
    def tool(
        self, function: Callable[P, Awaitable[T]], /, **options: Unpack[ToolOptions]
    ) -> Callable[P, Awaitable[T]]: ...
    @overload
    def tool(
        self, function: Callable[P, T], /, **options: Unpack[ToolOptions]
    ) -> Callable[P, Awaitable[T]]: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> _Decorator: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Wraps a function so that each call of it is gated and recorded."""
        if function is None:
            return functools.partial(self.tool, **options)
        return functools.wraps(function)(self._gated(function, options))

    def _gated(
        self, function: Callable[..., Any], options: ToolOptions
    ) -> Callable[..., Coroutine[Any, Any, Any]]:
        parameters = values.Parameters(function)
        name = _tool_name(function, options)

        async def gated(*args: Any, **kwargs: Any) -> Any:
            call = Call(name, parameters.named(args, kwargs), options)
            return await self._perform(call, parameters.call)

        return gated

    async def _perform(self, call: Call, function: Callable[[Json], Any]) -> Any:
        await self._admit(call)
        runner = self._steering.runner
        return await self._gating.execute(call, lambda args: runner.user(lambda: function(args)))

    async def _admit(self, call: Call) -> None:
        await self._begin()
        await self._gating.admit(call)
        self._finished = False  # A call after the end reopens the run, which must then end again.

    @overload
    async def call(
        self,
        function: Callable[..., Awaitable[T]],
        args: Mapping[str, Any],
        /,
        **options: Unpack[ToolOptions],
    ) -> T: ...
    @overload
    async def call(
        self, function: Callable[..., T], args: Mapping[str, Any], /, **options: Unpack[ToolOptions]
    ) -> T: ...
    async def call(
        self,
        function: Callable[..., Any],
        args: Mapping[str, Any],
        /,
        **options: Unpack[ToolOptions],
    ) -> Any:
        """Runs `function(**args)` once the gate allows it, and records the result."""
        call = Call(_tool_name(function, options), args, options)
        return await self._perform(call, lambda allowed: function(**allowed))

    async def usage(
        self,
        model: str | None = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        usd: float | None = None,
        cpu_seconds: float | None = None,
        gpu_seconds: float | None = None,
        human_minutes: float | None = None,
        purpose: Purpose | None = None,
    ) -> None:
        """Reports what was spent, then obeys. `input_tokens` leaves out cached ones."""
        await self._record(
            "usage.recorded",
            model=model,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
            usd=usd,
            cpu_seconds=cpu_seconds,
            gpu_seconds=gpu_seconds,
            human_minutes=human_minutes,
            purpose=purpose,
        )
        await self.obey()

    async def message(
        self, text: str, *, speaker: Literal["agent", "user", "system"] = "agent"
    ) -> None:
        """Records prose."""
        await self._record("message.sent", speaker=speaker, text=values.recordable(text))

    async def observe(self, name: str, value: object, *, source: object = None) -> None:
        """Records a measurement."""
        await self._record("value.observed", name=name, value=_value(value), source=source)

    async def claim(self, name: str, value: object, *, source: object = None) -> None:
        """Records what the agent says is so, to be compared with what was observed."""
        await self._record("claim.made", name=name, value=_value(value), source=source)

    async def checkpoint(self, name: str, *, ref: str | None = None) -> None:
        """Says that the agent's state is saved, and where; then obeys."""
        await self._record("checkpoint.taken", checkpoint=name, ref=ref)
        await self.obey()

    async def check(self, suite: str, result: bool | CheckResult) -> None:
        """Reports a check that the agent ran unasked."""
        await self._begin()
        await self._steering.report_check(suite, as_check_result(result), None, None)

    async def obey(self) -> None:
        """Runs the checks that are due, slows down, waits out a pause, or raises `HaltedError`."""
        await self._begin()
        await self._steering.step(self._steering.wait_budget())

    async def status(self) -> Status:
        """As it is now or, with the ledger out of reach, as it was last."""
        await self._begin()
        await self._steering.refresh()
        return self._steering.status

    async def deliver(self, result: object = None, *, summary: str | None = None) -> None:
        """Ends the run as delivered, after the final check and any approval of `result`.

        `result` is the diff or answer, or a function that returns it, which is called again after
        any wait. On `DeniedError` the run stays open, so that the agent can mend it and try again.
        So it does on `PendingError`, which is raised at once if a call has an open request.
        """
        steering = self._steering
        await self._begin()
        if steering.link.supervised_run:
            return await self._finish("delivered", summary)
        await steering.obey()
        abandoned = self._gating.abandoned & steering.status.requests.keys()
        if unfinished := abandoned | self._suspended:
            raise self._gating.undeliverable(f"the call {min(unfinished)} has yet to be made")
        steering.failed_final = []
        if result is None and steering.status.tier == 3 and steering.status.enforced:
            raise UsageError("at tier 3 a person approves the change: call deliver(diff)")
        delivered = await self._read(result)
        for _ in range(_MOST_CHANGES):
            args = {"sha256": _digest(delivered)}
            options: ToolOptions = {"reason": summary, "evidence": values.recordable(delivered)}
            call = Call(DELIVER_TOOL, args, options)
            await self._gating.clear(call, steering.wait_budget())
            if not values.same(call.args, args):
                raise call.denied("other_arguments", "a delivery cannot be edited")
            delivered = await self._read(result)
            if _digest(delivered) == args["sha256"]:
                return await self._finish("delivered", summary)
        raise call.denied("other_arguments", "the result keeps changing while it is checked")

    async def _read(self, result: object) -> Any:
        if values.is_function(result):
            result = await self._steering.runner.user(result)
        return values.snapshot(result)

    async def fail(self, summary: str | None = None) -> None:
        """Ends the run with nothing delivered."""
        await self._finish("failed", summary)

    async def _finish(self, outcome: Outcome, summary: str | None) -> None:
        if self._steering.link.supervised_run:
            # The supervisor ends the run, and goes by the last of these that the job sent.
            if summary:
                await self.message(summary)
            await self.observe(GAVE_UP, outcome == "failed")
        else:
            await self._record("run.finished", outcome=outcome, summary=values.recordable(summary))
        self._finished, self._gave_up = True, outcome == "failed"


def _comes_of_waiting(error: BaseException | None) -> bool:
    """Whether it is a `PendingError`, however a framework or a task group has wrapped it."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_comes_of_waiting, error.exceptions))
    return error is not None and (
        isinstance(error, PendingError) or _comes_of_waiting(error.__cause__)
    )


def _tool_name(function: Callable[..., Any], options: ToolOptions) -> str:
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    name = options.get("tool") or getattr(function, "__name__", None)
    if name is None or (inspect.isfunction(function) and name == "<lambda>"):
        raise TypeError('give the tool a name: tool="..."')
    return str(name)


def _value(value: object) -> object:
    """A loss of NaN is worth recording, and JSON has no such number."""
    return "None" if value is None else values.recordable(value)


def _digest(result: object) -> str:
    data = result.encode(errors="surrogatepass") if isinstance(result, str) else canonical(result)
    return sha256(data).hexdigest()
