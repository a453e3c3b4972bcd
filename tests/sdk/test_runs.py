import asyncio
import dataclasses
import functools
import math
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tallystick
from tallystick.ledger.json import MAX_DEPTH
from tests.sdk.support import entries, field


def test_a_run_is_recorded_and_delivered(cli, sdk):
    ledger = sdk()
    with ledger.run("r", agent="helper", task="count") as run:

        @run.tool
        def look(path, /, *more, lines=1, **flags):
            return [path, more, lines, flags]

        assert look(Path("a"), "b", fast=True) == [Path("a"), ("b",), 1, {"fast": True}]
        run.usage("m", input_tokens=100, output_tokens=7, usd=0.25)
        run.observe("loss", math.nan)
        run.claim("rows", 3)
        run.checkpoint("c1", ref="abc")
        run.check("tests", tallystick.CheckResult(True, tests=4))
        run.message("done")

    frame = ledger.sql("SELECT agent, outcome, tool_calls, input_tokens, usd FROM runs")
    assert frame.rows() == [("helper", "delivered", 1, 100, 0.25)]
    assert field(cli.ledger, "action.done", "args") == [{"path": "a", "more": ["b"], "fast": True}]
    assert field(cli.ledger, "value.observed", "value") == ["nan"]
    assert {entry.role for entry in entries(cli.ledger, "run.started")} == {"agent"}
    cli("verify")


def test_a_tool_that_raises_is_recorded_and_fails_the_run(cli, sdk):
    with pytest.raises(ZeroDivisionError), sdk().run() as run:
        run.call(lambda: 1 / 0, {}, tool="look")
    assert field(cli.ledger, "action.done", "ok") == [False]
    assert field(cli.ledger, "run.finished", "outcome") == ["failed"]


def test_an_interrupted_run_stays_open(sdk):
    ledger = sdk()
    with pytest.raises(KeyboardInterrupt), ledger.run("r"):
        raise KeyboardInterrupt
    assert ledger.status("r").state == "running"


@dataclasses.dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("result", "recorded"),
    [
        (Point(1), {"x": 1}),
        (b"a\xff", "a\udcff"),
        ("a\0\ud800", "a\0\ud800"),
        (math.inf, "inf"),
        (Point, repr(Point)),
        (subprocess.CompletedProcess([], 3, b"out", b"err"), "outerr"),
    ],
    ids=range(6),
)
def test_any_result_is_recorded(cli, sdk, result, recorded):
    assert sdk().run().call(lambda: result, {}, tool="look") is result
    assert field(cli.ledger, "action.done", "output") == [recorded]


def test_recording_neither_drains_nor_refuses_a_result(cli, sdk):
    run = sdk().run()
    assert list(run.call(lambda: iter([1, 2]), {}, tool="look")) == [1, 2]
    assert list(run.call(lambda: Point(iter([1, 2])), {}, tool="look").x) == [1, 2]
    run.call(lambda: bytes(3_000_000), {}, tool="look")  # Six times as long in JSON.
    assert "characters cut]" in field(cli.ledger, "action.done", "output")[2]


def test_arguments_that_no_approval_could_bind_are_refused(sdk, tools):
    with pytest.raises(tallystick.InputError, match="JSON"):
        sdk().run().call(tools.look, {"handle": object()})
    assert not tools


def test_mistakes_in_the_use_of_the_sdk_are_named(sdk, tools):
    async def later(): ...

    ledger = sdk()
    with pytest.raises(TypeError, match="estimate"):
        ledger.run().call(tools.train, {}, estimate=1)
    with pytest.raises(TypeError, match="AsyncLedger"):
        ledger.run().tool(later)
    with pytest.raises(TypeError, match="agnet"):
        ledger.run(agnet="a")


def test_a_policy_given_to_the_sdk_does_not_undo_a_later_one(cli, sdk, policy, tools):
    run = sdk().run(wait=0)
    cli("policy", "set", policy('[gate]\nmode = "all"'))
    with pytest.raises(tallystick.PendingError):
        run.call(tools.look, {})


def test_shadow_mode_runs_everything(cli, sdk, tools):
    with sdk(shadow=True).run() as run:
        run.call(tools.refund, {})
    assert len(tools) == 1
    assert field(cli.ledger, "gate.decided", "would")[0] == "ask"


def test_async_calls_wait_without_holding_up_each_other(cli, policy, tools):
    async def main():
        async with (
            tallystick.AsyncLedger(cli.ledger, policy=policy()) as ledger,
            ledger.run("r", checks={"tests": passes}) as run,
        ):

            @run.tool(action="a")
            async def refund(usd):
                return tools.refund(usd=usd)

            paying = asyncio.create_task(refund(5))
            while not (await run.status()).requests:
                assert await run.call(tools.look, {}) == "seen"
            assert await run.call(tools.look, {}) == "seen"
            await asyncio.to_thread(cli, "approve", "r", "a")
            assert await paying == "paid"

    async def passes(_):
        return True

    asyncio.run(main())
    assert tools[-1] == ("refund", {"usd": 5})
    assert field(cli.ledger, "check.done", "passed") == [True]
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


def test_importing_the_package_loads_nothing_heavy():
    script = """
import sys, tallystick
tallystick.DeniedError, tallystick.TallystickError
assert not {"pydantic", "duckdb", "polars", "river", "asyncio"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert all(getattr(tallystick, name).__name__ == name for name in tallystick.__all__)


def test_a_query_does_not_create_a_ledger(tmp_path):
    with pytest.raises(tallystick.LedgerError):
        tallystick.Ledger(tmp_path / "typo").sql("FROM runs")
    assert not (tmp_path / "typo").exists()


def test_a_result_nested_to_the_ledgers_limit_is_recorded(cli, sdk):
    result = functools.reduce(lambda inner, _: [inner], range(MAX_DEPTH - 1), [])
    sdk().run().call(lambda: result, {}, tool="look")
    assert field(cli.ledger, "action.done", "ok") == [True]


def test_a_check_may_speak_numpy(cli, sdk):
    checks = {
        "bare": lambda _: np.ones(2).all(),
        "full": lambda _: tallystick.CheckResult(np.True_, margin=np.float32(0.5)),
    }
    sdk().run(checks=checks).deliver()
    assert field(cli.ledger, "check.done", "passed") == [True, True]


def test_a_check_that_fails_with_a_margin_of_nan_is_recorded(cli, sdk):
    sdk().run().check("tests", tallystick.CheckResult(False, margin=math.nan))
    assert field(cli.ledger, "check.done", "passed") == [False]


@pytest.mark.parametrize(("end", "outcome"), [("deliver", "delivered"), ("fail", "failed")])
def test_a_run_that_works_after_its_end_ends_again(cli, sdk, tools, end, outcome):
    with sdk().run() as run:
        getattr(run, end)()
        run.call(tools.edit, {})
    assert field(cli.ledger, "run.finished", "outcome") == [outcome, outcome]


def test_slow_tools_do_not_hold_up_the_records(cli, policy):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with tallystick.AsyncLedger(cli.ledger, policy=policy()) as ledger:
            run = ledger.run("r")
            slow = asyncio.create_task(run.call(look, {}))
            while not began.is_set():
                await asyncio.sleep(0.02)
            await run.message("meanwhile")
            recorded.set()
            return await slow

    def look():
        began.set()
        return recorded.wait(120)

    began, recorded = threading.Event(), threading.Event()
    assert asyncio.run(main())
