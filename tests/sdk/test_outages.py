"""With the ledger out of reach."""

import json
import shutil
import stat

import pytest

import tallystick
from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.sdk.supervised import GAVE_UP
from tallystick.streams.client.folder import FolderLedger
from tests.sdk.support import agent, entries, field
from tests.server.support import serving


@pytest.fixture(autouse=True)
def spools(tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_HOME", str(tmp_path / "home"))
    return lambda kind="ndjson": sorted((tmp_path / "home" / "spool").glob(f"*/*.{kind}"))


class Line:
    """Faults between the SDK and a real folder: requests that are lost, or only their answers."""

    def __init__(self, monkeypatch):
        self.down, self.answers_to_lose = False, 0
        for name in ("submit", "status"):
            monkeypatch.setattr(FolderLedger, name, self._faulty(getattr(FolderLedger, name)))

    def _faulty(self, method):
        def faulty(*args):
            if self.down:
                raise LedgerUnavailableError("the line is down")
            answer = method(*args)
            if self.answers_to_lose and method.__name__ == "submit":
                self.answers_to_lose -= 1
                raise LedgerUnavailableError("the answer was lost")
            return answer

        return faulty


@pytest.fixture
def line(monkeypatch):
    return Line(monkeypatch)


def test_when_the_server_goes_away_grave_calls_fail_closed(cli, policy, tools, spools):
    cli("policy", "set", policy('[gate]\nmode = "none"'))
    with serving(cli.ledger) as site:
        ledger = tallystick.Ledger(site.url)
        run = ledger.run("r")
        run.call(tools.look, {"n": 0})
        run.call(tools.refund, {})
    run.call(tools.look, {"n": 1})
    # The gate has never classed `edit`, and this process has not seen the policy.
    for tool in (tools.refund, tools.edit):
        with pytest.raises(LedgerUnavailableError, match="was not run"):
            run.call(tool, {})
    ledger.close()
    assert [name for name, _ in tools] == ["look", "refund", "look"]
    [spool] = spools()
    assert json.loads(spool.read_text())["event"]["args"] == {"n": 1}
    assert stat.S_IMODE(spool.stat().st_mode) == 0o600


def test_with_the_policy_at_hand_harmless_work_goes_on(cli, sdk, tools, line, spools):
    ledger = sdk()
    run = ledger.run()
    line.down = True
    run.call(tools.edit, {"n": 1})
    run.usage(usd=1)
    run.call(tools.look, {"command": "git log"}, tool="bash")
    for args, details in [
        ({}, {"tool": "train"}),
        ({}, {"estimate_usd": 1}),
        ({"command": "git log > x"}, {"tool": "bash"}),
    ]:
        with pytest.raises(LedgerUnavailableError):
            run.call(tools.edit, args, **details)
    with pytest.raises(LedgerUnavailableError):
        run.deliver()
    line.down = False
    run.deliver()
    sent = [entry.type for entry in entries(cli.ledger) if entry.role == "agent"]
    assert sent[:4] == ["run.started", "action.done", "usage.recorded", "action.done"]
    assert (len(tools), sent[-1], spools()) == (2, "run.finished", [])


def test_a_pause_holds_through_an_outage(sdk, tools, line):
    run = sdk().run(wait=0)
    run.check("golden", False)
    line.down = True
    with pytest.raises(tallystick.PendingError, match="paused"):
        run.call(tools.look, {})


def test_a_lost_answer_neither_doubles_a_record_nor_loses_a_call(cli, sdk, tools, line):
    ledger = sdk('[gate]\nmode = "none"')
    run = ledger.run()
    line.answers_to_lose = 1
    run.call(tools.refund, {})
    line.answers_to_lose = 1
    run.usage(usd=1)
    ledger.flush()
    assert len(tools) == len(entries(cli.ledger, "action.proposed")) == 1
    assert field(cli.ledger, "usage.recorded", "nano_usd") == [10**9]


def test_the_spool_of_a_killed_process_is_sent_once_by_the_next(cli, spools):
    script = """
        from tallystick.streams.client.folder import FolderLedger

        def down(*_):
            raise tallystick.LedgerUnavailableError("the line is down")

        FolderLedger.submit = FolderLedger.status = down
        run = tallystick.Ledger(sys.argv[1]).run("r")
        for n in range(250):
            run.observe("n", n)
        run.usage(usd=-1)
        print("spooled", flush=True)
        input()
    """
    with tallystick.Ledger(cli.ledger) as ledger:
        with agent(script, cli.ledger) as process:
            process.stdout.readline()
            ledger.flush()
            assert not entries(cli.ledger), "the spool of a living process is its own"
        [spool] = spools()
        # As if one sender had died just before deleting the file, and the writer in mid-line.
        shutil.copy(spool, spool.with_name("again.ndjson"))
        with spool.open("a") as file:
            file.write('{"sender": ["a", "ag')
        ledger.flush()
    assert field(cli.ledger, "value.observed", "value") == list(range(250))
    assert not spools()
    refused = spools("refused")[0].read_text()
    assert '"usd": -1' in refused
    assert "not written whole" in refused


@pytest.mark.parametrize("socket", [{"SOCKET": "gone"}, {}], ids=["no answer", "on a cluster"])
def test_a_supervised_job_spools_to_its_supervisors_file(tmp_path, monkeypatch, tools, socket):
    events = tmp_path / "events"
    monkeypatch.chdir(tmp_path)
    for name, value in {**socket, "EVENTS": events, "RUN": "job"}.items():
        monkeypatch.setenv(f"TALLYSTICK_{name}", str(value))
    with tallystick.Ledger() as ledger, ledger.run("ignored") as run:
        run.observe("n", 1)
        with pytest.raises(LedgerUnavailableError):
            run.call(tools.refund, {})
    kept = [json.loads(line) for line in events.read_text().splitlines() if line]
    assert [(sent["run"], sent["name"]) for sent in kept] == [("job", "n"), ("job", GAVE_UP)]


def test_a_change_with_an_id_of_its_own_is_not_repeated_in_an_outage(sdk, tools, line):
    run = sdk().run()
    run.call(tools.edit, {}, action="a")
    line.down = True
    with pytest.raises(LedgerUnavailableError):
        run.call(tools.edit, {}, action="a")
    run.call(tools.look, {}, action="b")
    assert [name for name, _ in tools] == ["edit", "look"]
