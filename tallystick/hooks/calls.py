"""A session's tool calls and model calls as events, from what the hook and the logs say of them."""

import json
from collections.abc import Iterator

from tallystick.hooks.link import Json
from tallystick.hooks.logs import FOLLOWERS, LogFollower, Outcome, Spend
from tallystick.hooks.session import Notes, Session
from tallystick.streams.hook_ids import call_key, digest, is_numbered, result_event_id

_LONGEST_OUTPUT = 2_000_000
_FINISHED_CALLS_KEPT = 64
_OWNER_RANK = 2**53
"""A call stays with the run that was gated, whichever log is imported later."""


class Calls:
    """Each is a note with its `tool`, `key`, `action` and `state`: `asked`, `allowed` or `over`."""

    def __init__(self, session: Session, notes: Notes, host: str) -> None:
        self._session, self._notes, self._follower = session, notes, FOLLOWERS[host]

    def find(self, subagent: str | None, call_id: str) -> Json | None:
        return self._notes.calls.get(f"{subagent or ''}/{call_id}")

    def add(self, subagent: str | None, call_id: str, tool: str, state: str) -> Json:
        calls, name, nth = self._notes.calls, f"{subagent or ''}/{call_id}", 1
        if is_numbered(call_id):
            nth = self._notes.numbered[name] = self._notes.numbered.get(name, 0) + 1
        key = call_key(self._session.id, subagent, call_id, nth)
        # One supervised run may hold several sessions, each with its own `call_1`.
        is_unique = nth == 1 and not subagent and self._session.run == self._session.id
        action = call_id if is_unique else key.removeprefix("call:")
        over = [other for other, call in calls.items() if call["state"] == "over"]
        for other in [*over[:-_FINISHED_CALLS_KEPT], name]:
            calls.pop(other, None)
        calls[name] = {"tool": tool, "key": key, "action": action, "state": state}
        calls[name] |= {"subagent": subagent, "numbered": is_numbered(call_id)}
        return calls[name]

    def log(self, path: str, subagent: str | None = None) -> LogFollower:
        return self._follower(path, self._notes.logs.setdefault(path, {"subagent": subagent}))

    def from_logs(self) -> Iterator[Json]:
        for path, cursor in self._notes.logs.items():
            for found in self.log(path).read(self._notes.since or 0):
                if isinstance(found, Spend):
                    yield from self._usage(found)
                else:
                    yield from self._results(found, cursor["subagent"])

    def _usage(self, spend: Spend) -> Iterator[Json]:
        """The importer's report of as many tokens outranks this one: it may use `--prices`."""
        kinds = ("input", "output", "cache_read", "cache_write")
        if tokens := sum(spend.fields[f"{kind}_tokens"] or 0 for kind in kinds):
            ranks = {"key": spend.key, "rank": spend.weight * tokens - 1, "owner_rank": _OWNER_RANK}
            id = f"hook:usage:{digest(spend.key, tokens)}"
            yield self._session.event("usage.recorded", id=id, **ranks, **spend.fields)

    def _results(self, outcome: Outcome, subagent: str | None) -> Iterator[Json]:
        if outcome.call_id is None:
            calls = [
                call
                for call in self._notes.calls.values()
                if (call["tool"], call["subagent"]) == (outcome.tool, subagent)
            ]
        elif outcome.tool == "write_stdin":
            calls = [self.add(subagent, outcome.call_id, outcome.tool, "allowed")]
        else:
            calls = [call] if (call := self.find(subagent, outcome.call_id)) else []
        for call in calls:
            if call["state"] == "allowed":
                # The log has the call as the model wrote it, not as a reviewer edited it.
                is_stale = call.get("edited") and outcome.tool != "Bash"
                yield self.result(call, outcome.fields | ({"args": None} if is_stale else {}))

    def unanswered(self) -> list[Json]:
        """For a session that is over."""
        calls = self._notes.calls.values()
        return [self.result(call, {"rank": 0}) for call in calls if call["state"] == "allowed"]

    def result(self, call: Json, fields: Json) -> Json:
        call |= {"state": "over", "reported": True}
        known = {name: call.get(name) for name in ("tool", "key", "action", "cwd")}
        event = self._session.event("action.done", **known, rank=1, owner_rank=_OWNER_RANK) | fields
        if fields.get("ok") is not None or call.get("edited") or call["numbered"]:
            event |= {"id": result_event_id(call["key"]), "rank": 2}
        if len(text := json.dumps(event.get("output"))) > _LONGEST_OUTPUT:
            event["output"] = f"{text[:_LONGEST_OUTPUT]}\n[cut: {len(text):,} characters in all]"
        return event
