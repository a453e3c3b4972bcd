"""What tests of every part share."""

import contextlib
import io
import itertools
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from tallystick.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
NO_SURPRISES = {band: {"surprise_rate": 0} for band in ("low", "medium")}
"""For `[checks]`. A new ledger's key is random, so any action may otherwise draw a check."""
FEE_AT_5000 = re.compile(r"fee\((cents=)?5000\)")
"""A probe's finding. Each run draws its own seed, and a few seeds pass the argument by name."""
TALLYSTICK = [sys.executable, "-m", "tallystick"]

_ids = itertools.count(1)


def require(present, what):
    """Skips for want of a broker, browser or data, except in CI, where that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def shared(relative):
    path = SHARED / relative
    require(path.exists(), f"../shared/{relative}")
    return path


def eventually(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.04)
    return found


def event(type, run="r", **fields):
    return {"id": f"e{next(_ids)}", "type": type, "run": run, **fields}


def ndjson(events):
    return "".join(json.dumps(item) + "\n" for item in events)


@dataclass
class Result:
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Cli:
    """The command line on one ledger. Calling it runs in this process; `spawn` starts another."""

    def __init__(self, ledger):
        self.ledger = ledger

    def __call__(self, *words, stdin=b"", code=0):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        given = io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)))
        out = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
        err = io.StringIO()
        with (
            mock.patch("sys.stdin", given),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            status = main(self.words(words))
        result = Result(status, out.buffer.getvalue().decode(errors="replace"), err.getvalue())
        assert code is None or result.code == code, result
        return result

    def words(self, words):
        return ["--ledger", str(self.ledger), *map(str, words)]

    def spawn(self, *words, **options):
        return subprocess.Popen([*TALLYSTICK, *self.words(words)], **options)

    def append(self, events, *words, code=0):
        return self("append", *words, stdin=ndjson(events), code=code).lines()

    def sql(self, query):
        return self("sql", query, "--format", "json").json()
