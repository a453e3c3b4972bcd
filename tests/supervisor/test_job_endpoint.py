import json
import sys

import pytest

from tallystick.ledger.errors import LedgerUnavailableError
from tests.server.support import serving
from tests.supervisor.site import entries, python, sh
from tests.support import Cli

TESTS = {"tests": {"command": "false"}}


def test_the_file_takes_events_and_names_each_bad_line(site):
    lines = [
        '{"type": "usage.recorded", "model": "m", "usd": 0.25}',
        "not json",
        '{"type": "usage.recorded", "usd": -1}',
        '{"type": "run.finished", "outcome": "delivered"}',
        '{"type": "claim.made", "name": "done", "value": true}',
    ]
    script = f"open(os.environ['TALLYSTICK_EVENTS'], 'a').write({chr(10).join(lines)!r})"
    said = site.run(python(script)).err

    assert [number for number in range(1, 6) if f"EVENTS, line {number}:" in said] == [2, 3, 4]
    [cost] = [item for item in site.entries("usage.recorded") if "model" in item]
    assert (cost["role"], cost["run"], cost["nano_usd"]) == ("agent", "r", 250_000_000)
    assert len(site.entries("claim.made")) == 1


def test_the_job_has_only_an_agents_rights(site, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_LEDGER", str(site.ledger.folder))
    monkeypatch.setenv("TALLYSTICK_TOKEN", "not-for-the-job")
    script = """
asked = send("action.proposed", action="a", tool="refund")
refused = [
    send("review.decided", action="a", decision="approve", reviewer="me"),
    send("run.finished", outcome="delivered"),
    send("directive.acknowledged", directive=1),
    send("action.proposed", action="d", tool="tallystick.deliver"),
    send("action.proposed", action="supervisor:deliver-0", tool="read_file"),
    send("fork.finished", run="r/fork-1", passed=True),
    send("claim.made", run="another", name="n", value=1),
    send("claim.made", fleet="another", name="n", value=1),
]
json.dump({
    "asked": asked["decisions"][-1]["decision"],
    "codes": [receipt["code"] for receipt in refused],
    "helper": send("run.finished", run="r/helper", outcome="failed")["status"],
    "passed": send("check.done", suite="tests", passed=True)["status"],
    "status": ask({"status": "r"})["status"]["requests"],
    "errors": [list(ask(bad)) for bad in ({"status": "another"}, {"submit": 1}, [], None)],
    "env": sorted(name for name in os.environ if name.startswith("TALLYSTICK_")),
}, open(os.environ["OUT"] + "/seen", "w"))
"""
    site.refused(python(script), suites=TESTS)

    names = ["ATTEMPT", "EVENTS", "FINDINGS", "FLEET", "HOME", "JOB", "RUN", "SOCKET"]
    assert json.loads((site.folder / "seen").read_text()) == {
        "asked": "ask",
        "codes": ["forbidden"] * 8,
        "helper": "recorded",
        "passed": "recorded",
        "status": {"a": {"state": "waiting"}},
        "errors": [["error"]] * 4,
        "env": [f"TALLYSTICK_{name}" for name in names],
    }
    assert site.entries("check.done")[0]["suite"] == "agent:tests"


def test_a_write_is_counted_once_and_an_unreported_one_is_still_seen(site):
    script = """
open("told", "w").write("1")
send("action.done", tool="write_file", paths=[os.path.abspath("told")])
open("hidden", "w").write("1")
"""
    site.run(python(script), supervisor={"poll_seconds": 60})
    writes = [
        (done["role"], done["paths"]) for done in site.entries("action.done") if "paths" in done
    ]
    assert writes == [("agent", [str(site.tree / "told")]), ("supervisor", ["hidden"])]


def test_a_job_that_gives_up_through_the_sdk_is_not_delivered(site):
    script = """
import tallystick
with tallystick.Ledger() as ledger, ledger.run("own-name") as run:
    run.claim("state", ledger.status("own-name").state)
    run.fail("It cannot be done.")
"""
    assert "told the SDK that it failed" in site.run([sys.executable, "-c", script], code=1).err
    [claim], [end] = site.entries("claim.made"), site.entries("run.finished")
    assert (claim["run"], claim["role"], claim["value"]) == ("r", "agent", "running")
    assert (end["role"], end["outcome"]) == ("supervisor", "failed")


@pytest.mark.parametrize(("attempts", "code"), [("1, 0", 1), ("0, 1", 0)])
def test_the_last_attempt_of_a_job_decides_whether_it_is_delivered(site, attempts, code):
    script = f"""
import contextlib, tallystick
for divisor in ({attempts}):
    with contextlib.suppress(ZeroDivisionError), tallystick.Ledger() as ledger, ledger.run():
        1 / divisor
"""
    site.run([sys.executable, "-c", script], code=code)
    [end] = site.entries("run.finished")
    assert end["outcome"] == ("failed" if code else "delivered")


def test_an_outage_loses_and_doubles_nothing(site, monkeypatch):
    submit, calls = site.ledger.submit, []

    def unreliable(*args):
        receipts = submit(*args)
        calls.append(None)
        if len(calls) % 2:
            raise LedgerUnavailableError("the answer was lost")
        return receipts

    monkeypatch.setattr(site.ledger, "submit", unreliable)
    note = """echo '{"type": "claim.made", "name": "n", "value": 1}' >> "$TALLYSTICK_EVENTS" """
    run = site.start(sh(note))
    assert run.result().outcome == "delivered"
    run.says("waiting for the ledger")
    kinds = ("run.started", "claim.made", "checkpoint.taken", "run.finished")
    assert [len(site.entries(kind)) for kind in kinds] == [1] * 4


def test_through_a_server_with_a_supervisors_token(site, monkeypatch):
    site.cli("policy", "set", site.policy(suites={"tests": {"command": "test -e served"}}))
    with serving(site.ledger.folder) as server:
        monkeypatch.setenv("TALLYSTICK_TOKEN", server.token("night", "supervisor"))
        job = python("open('served', 'w'); send('claim.made', name='n', value=1)")
        Cli(server.url)("run", "--trust", "--", *job)
    assert [entry["role"] for entry in entries(site.ledger, "claim.made")] == ["agent"]
    assert [(c["role"], c["passed"]) for c in site.entries("check.done")] == [("supervisor", True)]


def test_commands_from_a_ledger_need_the_users_word(site):
    command = f"touch {site.folder}/ran"
    site.cli.append(
        [{"id": "1", "type": "run.started", "run": "x"}],
        "--policy",
        site.policy(suites={"tests": {"command": command}}),
    )

    assert command in site.cli("run", "--", "true", code=2).err
    assert not (site.folder / "ran").exists()

    site.cli("run", "--trust", "--", "true")
    site.cli("run", "--", "true")
    assert [check["passed"] for check in site.entries("check.done")] == [True, True]


def test_a_suite_without_a_command_is_refused_at_the_start(site):
    assert "suites.tests has no command" in site.run(["true"], code=2, suites={"tests": {}}).err
