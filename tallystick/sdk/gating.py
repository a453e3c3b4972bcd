"""Takes one call through the gate: propose, wait, hash again, run, record."""

import math
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from tallystick.governor.tools.classifier import Classifier
from tallystick.governor.tools.places import Place
from tallystick.governor.tools.settings import ToolSettings
from tallystick.ledger.decisions import DELIVER_TOOL, ToolClass
from tallystick.ledger.errors import InputError, LedgerUnavailableError, UsageError
from tallystick.ledger.scrub import scrub_text
from tallystick.sdk import values
from tallystick.sdk.errors import DeniedError, HaltedError, OpenRequestError, PendingError
from tallystick.sdk.link import call_digest
from tallystick.sdk.steering import Steering, WaitBudget
from tallystick.sdk.types import Json, ToolOptions
from tallystick.streams.client.proposals import awaits_reviewer
from tallystick.streams.client.retrying import backoff

_PROPOSED = ("reason", "evidence", "undo", "estimate_usd", "paths", "lines")
_MOST_REMEMBERED = 4096
_LONGEST_NAME = 400
_BY_PLACE_ALONE = Classifier(ToolSettings(unlisted="reversible"))


class Call:
    """The live arguments, and the snapshot of them that was last put to the gate."""

    def __init__(self, tool: str, args: Mapping[str, Any], options: ToolOptions) -> None:
        self.tool, self.options = tool, options
        named = options.get("context")
        self.context = {n: v for n, v in args.items() if n == named or values.is_context(v)}
        """The arguments that do not come from the model: passed on, but never recorded."""
        self.args = {name: value for name, value in args.items() if name not in self.context}
        self.shown: Json = values.snapshot(self.args)
        self.action = ""
        self.edit: Json | None = None
        self.told: Json = {}

    def option(self, name: str) -> Any:
        given = self.options.get(name)
        return values.snapshot(
            given(self.args | self.context) if values.is_function(given) else given
        )

    @property
    def cwd(self) -> str | None:
        try:
            return str(PurePosixPath(self.option("cwd") or Path.cwd()))
        except FileNotFoundError:
            return None  # The process's folder has been deleted.

    def take_edit(self, edit: Any) -> None:
        self.args, self.edit = values.edited(self.args, edit), edit
        self.shown = values.snapshot(self.args)

    @property
    def recorded(self) -> Json:
        return self.shown if self.edit is None else self.edit

    def proposal(self) -> Json:
        # The gate is shown an edit as the reviewer wrote it, so it would not see a later change.
        if self.edit is None:
            self.shown = values.snapshot(self.args)
        self.told = {name: self.option(name) for name in _PROPOSED} | {"cwd": self.cwd}
        return {"action": self.action, "tool": self.tool, "args": self.recorded, **self.told}

    def changed(self) -> bool:
        moved = self.cwd != self.told["cwd"]
        return moved or not values.same(values.snapshot(self.args), self.shown)

    def denied(self, code: str, reason: str) -> DeniedError:
        return DeniedError(f"{self.tool} was not run: {reason}", self.action, code)


class Gating:
    """The calls of one run, on their way through the gate."""

    def __init__(self, steering: Steering, start: Json) -> None:
        self._steering = steering
        self._root: str | None = start.get("root")
        self._guards = tuple(start.get("guards") or ())
        self._classes: dict[str, ToolClass] = {}
        """The gate's last word on each kind of call; irreversible for any that it held back."""
        self.abandoned: set[str] = set()
        """The actions whose callers stopped waiting, and have not come back for the answer."""

    async def admit(self, call: Call) -> None:
        """Obeys the governor, and returns once the call may run."""
        steering = self._steering
        if steering.busy:
            # Each action would outdate the check under way, and so ask for another.
            raise UsageError("a check, fork or adopt function cannot call the run's own tools")
        budget = steering.wait_budget(call.options.get("wait"))
        await steering.step(budget)
        await self.clear(call, budget)

    async def execute(self, call: Call, function: Callable[[Json], Awaitable[Any]]) -> Any:
        """Runs an admitted call, and records its result."""
        if call.changed():
            why = "its arguments changed after they were allowed, or its folder did"
            await self._record(call, {"ok": False, "output": f"not run: {why}"})
            raise call.denied("other_arguments", why)
        began = time.monotonic()
        estimate = call.told.get("estimate_usd")
        try:
            result = await function(call.args | call.context)
        except Exception as error:
            failure = {"ok": False, "output": f"{type(error).__name__}: {error}", "usd": estimate}
            await self._record(call, {**failure, "seconds": time.monotonic() - began})
            raise
        done = {name: call.told.get(name) for name in ("paths", "lines")}
        done |= {"seconds": time.monotonic() - began, "usd": estimate, **values.outcome(result)}
        try:
            done |= _measured(call.options, result)
        finally:
            await self._record(call, done)
        return result

    async def _record(self, call: Call, done: Json) -> None:
        done["cwd"] = call.told["cwd"]
        done["output"] = values.recordable(done["output"])
        await self._steering.record(
            "action.done", action=call.action, tool=call.tool, args=call.recorded, **done
        )

    async def clear(self, call: Call, budget: WaitBudget) -> None:
        """Returns once the call may run."""
        steering = self._steering
        await self._name(call)
        budget.action = call.action
        self.abandoned.discard(call.action)
        waited, pauses = call.action in steering.status.requests, backoff(0.05, 60)
        try:
            while answer := await self._propose(call, waited):
                if answer["code"] in ("halted", "beyond_tier"):
                    await steering.obey()
                    raise HaltedError(f"{steering.name}: {answer['reason']}")
                if answer["code"] == "other_arguments" and await self._was_just_edited(call):
                    continue
                if answer["decision"] == "deny":
                    raise call.denied(answer["code"], await self._why_denied(answer))
                if answer["decision"] == "allow":
                    break
                if answer["code"] == "request_open":
                    raise self.undeliverable(answer["reason"])
                why = f"{call.tool} waits, as action {call.action}: {answer['reason']}"
                if not await self._wait(call, budget, why):
                    # Nothing shows when to try again, and every try is an entry.
                    await budget.sleep(why, next(pauses))
                waited = True
        except PendingError:
            if call.tool != DELIVER_TOOL:
                self.abandoned.add(call.action)
            if "action" not in call.options:
                steering.link.left_waiting.setdefault(steering.name, set()).add(call.action)
            raise
        finally:
            steering.give_back(call.action)
        if waited:
            steering.back_to_work()

    def undeliverable(self, why: str) -> PendingError:
        """Waiting would not do: once a request is approved, its call has still to be made."""
        steering = self._steering
        action = next(iter(steering.status.requests), None)
        return OpenRequestError(f"{steering.name} is not delivered: {why}", steering.name, action)

    async def _why_denied(self, answer: Json) -> str:
        if answer["code"] == "rejected":
            await self._steering.refresh()
            if note := self._steering.status.notes.get(answer["action"]):
                return f"{answer['reason']}. The reviewer's note: {note}"
        return str(answer["reason"])

    async def _was_just_edited(self, call: Call) -> bool:
        await self._steering.refresh()
        request = self._steering.status.requests.get(call.action, {})
        return call.edit is None and request.get("state") == "edited"

    async def _name(self, call: Call) -> None:
        """Without an id of its own, a call takes up an earlier request for the very same call.

        A rejected request is no longer open, so only the process that made it can hear of that.
        """
        steering = self._steering
        if (chosen := call.option("action")) is not None:
            call.action = str(chosen)
            await steering.refresh()
            return
        stem = f"{scrub_text(call.tool)[:_LONGEST_NAME]}-{call_digest(call.tool, call.shown)}-"
        left = steering.link.left_waiting.get(steering.name, set())
        requests, cwd = steering.status.requests, call.cwd
        earlier = (
            action
            for action in [*left, *requests]
            if action.startswith(stem) and requests.get(action, {}).get("cwd", cwd) == cwd
        )
        if taken_up := next(filter(steering.take, earlier), None):
            call.action = taken_up
            left.discard(taken_up)
            await steering.refresh()
        else:
            call.action = stem + secrets.token_hex(4)
            steering.take(call.action)

    async def _propose(self, call: Call, waited: bool) -> Json | None:
        """None if the ledger is out of reach and the call is harmless."""
        steering = self._steering
        request = steering.status.requests.get(call.action, {})
        if request.get("state") == "edited" and call.edit is None:
            call.take_edit(request["args"])
        proposal = call.proposal()
        self._root = self._root or proposal["cwd"]
        harmless = not waited and self._is_harmless(call)
        try:
            answer = await steering.propose(proposal, insist=not harmless)
        except LedgerUnavailableError as error:
            if harmless:
                return None
            raise LedgerUnavailableError(f"{call.tool} was not run: {error}") from error
        # An id that holds a secret is masked, and the run's status lists it so.
        call.action = answer["action"]
        if len(self._classes) >= _MOST_REMEMBERED:
            self._classes.clear()
        passed = answer["code"] == "permitted" and not answer["costly"]
        self._classes[_kind_of(call)] = answer["tool_class"] if passed else "irreversible"
        return answer

    def _is_harmless(self, call: Call) -> bool:
        """Whether it may run with no answer, going by the gate's last word or else the policy."""
        steering, link = self._steering, self._steering.link
        if not steering.status.enforced:
            return True
        if steering.stopped or steering.status.band == "high" or call.told["estimate_usd"]:
            return False
        if call.tool.startswith("tallystick."):
            return False
        # Only the ledger knows whether an id was used, and a change must not be made twice.
        mild = ("low",) if "action" in call.options else ("low", "reversible")
        place, paths = Place(self._root, call.told["cwd"], self._guards), call.told["paths"] or ()
        if known := self._classes.get(_kind_of(call)):
            judge = link.classifier or _BY_PLACE_ALONE
            return known in mild and not judge.writes_astray(call.tool, call.shown, place, paths)
        if link.policy is None or link.classifier is None or link.policy.gate.mode == "all":
            return False
        found = link.classifier.classify(call.tool, call.shown, place, paths)
        return found.tool_class in mild and not found.costly

    async def _wait(self, call: Call, budget: WaitBudget, why: str) -> bool:
        """Says whether anything happened that could change the gate's answer."""
        steering, moved = self._steering, False
        while True:
            moved |= await steering.obey()
            if call.tool == DELIVER_TOOL and (failed := steering.failed_final):
                # The failure may have paused the run, and no reviewer could make it pass.
                steering.failed_final = []
                raise call.denied("check_failed", f"the final check failed: {', '.join(failed)}")
            request = steering.status.requests.get(call.action)
            waiting = awaits_reviewer(call.action, steering.status.requests)
            # A run that is out of budget is paused, and may deliver all the same.
            if not waiting and (steering.status.state != "paused" or (moved and not request)):
                return moved or request is not None
            await budget.sleep(why)
            moved |= waiting


def _kind_of(call: Call) -> str:
    """Apart from where it writes, a call's class depends only on its tool and its command."""
    return call_digest(call.tool, [call.shown.get("command"), call.shown.get("cmd")])


def _measured(options: ToolOptions, result: object) -> Json:
    measured: Json = {}
    if "ok" in options:
        measured["ok"] = bool(options["ok"](result))
    if "output" in options:
        measured["output"] = options["output"](result)
    if "usd" in options:
        usd = options["usd"](result)
        if usd is not None and not (math.isfinite(usd) and 0 <= usd <= 1e9):
            raise InputError(f"usd: {usd} is not a cost; the estimate was charged")
        measured["usd"] = None if usd is None else float(usd)
    return measured
