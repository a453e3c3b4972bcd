"""A judge that is a program: it reads a run as JSON, and prints its opinion."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any

from tallystick.judges.judge import (
    UNKNOWN_COST,
    Answer,
    Cost,
    JudgeError,
    answer_in,
    number,
    read_reply,
)

_MAX_REPLY_BYTES = 2**20
_QUOTED_BYTES = 300


@dataclass(slots=True)
class CommandJudge:
    words: list[str]
    usd_a_call: float | None = None
    """What a call costs if it does not say, and the most that it is expected to say."""
    _dearest: float = 0.0

    def question(self, fleet: str, run: str, material: dict[str, Any]) -> str:
        return json.dumps({"fleet": fleet, "run": run, **material}) + "\n"

    def most_usd(self, question: str | None) -> float | None:
        return None if self.usd_a_call is None else max(self.usd_a_call, self._dearest)

    def unanswered_cost(self) -> Cost:
        return UNKNOWN_COST if self.usd_a_call or self._dearest else Cost()

    async def ask(self, question: str) -> Answer:
        with TemporaryFile() as given, TemporaryFile() as errors:
            given.write(question.encode())
            given.seek(0)
            status, reply = await self._run(given, errors)
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _QUOTED_BYTES))
            complaint = errors.read().decode(errors="replace").strip()
        cost = Cost(self.usd_a_call, "estimated" if self.usd_a_call else None)
        if (usd := number(read_reply(reply).get("usd"), 1e9)) is not None:
            cost, self._dearest = Cost(usd), max(usd, self._dearest)
        if status is None:
            return Answer(None, f"it printed over {_MAX_REPLY_BYTES >> 20} MiB", cost)
        if status:
            return Answer(None, f"it exited with {status}: {complaint}".removesuffix(": "), cost)
        return answer_in(reply, cost)

    async def _run(self, given: IO[bytes], errors: IO[bytes]) -> tuple[int | None, str]:
        """Its exit status, or None if it printed too much, and what it printed."""
        # It reads text that anyone may have written, so it does not get a reviewer's token.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TALLYSTICK_")}
        try:
            process = await asyncio.create_subprocess_exec(
                *self.words,
                stdin=given,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise JudgeError(f"cannot run {self.words[0]}: {error.strerror}") from None
        output = process.stdout
        assert output is not None
        try:
            await output.readexactly(_MAX_REPLY_BYTES)
        except asyncio.IncompleteReadError as end:
            return await process.wait(), end.partial.decode("utf-8-sig", errors="replace")
        else:
            return None, ""
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(TimeoutError):  # A daemon that it started may hold the pipe open.
                await asyncio.wait_for(process.communicate(), 1)

    async def close(self) -> None:
        pass
