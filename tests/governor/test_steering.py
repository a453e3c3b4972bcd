from types import SimpleNamespace

import pytest

from tallystick.governor.policy.globs import PathPatterns
from tallystick.governor.policy.settings import Bands
from tallystick.governor.rules.bands import _band_for
from tallystick.ledger.decisions import FORK_TOOL
from tests.governor.fleet import Fleet, kinds, of
from tests.support import NO_SURPRISES

MEDIUM = {"medium_up": 0, "medium_down": 0}


def checks(decisions):
    return [d for d in of("directive.issued", decisions) if d["kind"] == "check"]


@pytest.mark.parametrize(
    ("band", "stay", "risk", "then"),
    [
        ("low", 0, 0.49, "low"),
        ("low", 0, 0.5, "medium"),
        ("low", 0, 0.8, "high"),
        ("medium", 0, 0.8, "high"),
        ("medium", 10, 0.3, "medium"),
        ("medium", 9, 0.0, "medium"),
        ("medium", 10, 0.29, "low"),
        ("high", 10, 0.6, "high"),
        ("high", 9, 0.0, "high"),
        ("high", 10, 0.0, "medium"),
    ],
)
def test_bands_rise_at_once_and_fall_slowly(band, stay, risk, then):
    bands = Bands(medium_up=0.5, medium_down=0.3, high_up=0.8, high_down=0.6, min_stay_steps=10)
    run = SimpleNamespace(band=band, step=stay, band_step=0, cleared=None)
    assert _band_for(run, risk, bands) == then


def test_a_band_change_says_why_and_cites_its_events():
    fleet = Fleet()
    fleet.work(30)
    failures = [
        fleet.send("action.done", tool="edit", ok=False, paths=["api/a.py"]) for _ in range(10)
    ]
    change = of("band.changed", [d for decisions in failures for d in decisions])[-1]
    assert change["to_band"] == "high"
    assert "fail" in change["reason"]
    assert change["cause"] in change["evidence"]
    assert set(change["evidence"]) <= {entry.id for entry in fleet.log if not entry.cause}


def test_checks_grow_denser_and_compute_slower_with_the_band():
    low, medium = Fleet(checks=NO_SURPRISES), Fleet(checks=NO_SURPRISES, bands=MEDIUM)
    sparse, dense = checks(low.work(100)), checks(medium.work(100))
    assert 0 < len(sparse) < len(dense)
    assert "contract" in set(dense[0]["suites"]) - set(sparse[0]["suites"])
    assert (low.status()["speed"], medium.status()["speed"]) == (1, 0.5)
    assert (low.answer("f", FORK_TOOL), medium.answer("f", FORK_TOOL)) == ("deny", "allow")


def test_the_floor_by_time_needs_no_event():
    fleet = Fleet(checks={"floor_minutes": 20})
    fleet.send("run.started")
    assert not checks(fleet.wait(19))
    assert [check["trigger"] for check in checks(fleet.wait(1))] == ["floor"]


def test_surprise_checks_depend_on_the_secret_and_come_at_their_rate():
    def surprises(seed):
        fleet = Fleet(
            seed, checks={"low": {"surprise_rate": 0.1}}, bands={"medium_up": 1, "high_up": 1}
        )
        return [n for n in range(600) for c in checks(fleet.work(1)) if c["trigger"] == "random"]

    assert surprises(1) == surprises(1) != surprises(2)
    assert 35 < len(surprises(1)) < 85


def test_an_ignored_directive_and_silence_raise_the_risk():
    fleet = Fleet(checks={"floor_steps": 5, **NO_SURPRISES})
    [first] = checks(fleet.work(5))
    fleet.send("directive.acknowledged", directive=first["seq"])
    assert not fleet.wait(11)
    fleet.work(5)
    run = fleet.memory.state.runs["r"]
    calm = run.detectors.risk
    [ignored] = of("directive.ignored", fleet.wait(11))
    assert ignored["obeyed_before"]
    wary = run.detectors.risk
    assert len(of("run.silent", fleet.wait(20))) == 1
    assert calm < wary < run.detectors.risk
    assert not of("run.silent", fleet.wait(600))
    fleet.assert_decisions_fit_the_schema()


def test_waiting_for_a_person_is_not_silence():
    fleet = Fleet()
    fleet.propose("a", "push")
    assert not of("run.silent", fleet.wait(300) + fleet.review("a") + fleet.wait(1))


@pytest.fixture
def paused():
    fleet = Fleet(checks=NO_SURPRISES)
    fleet.send("checkpoint.taken", checkpoint="good")
    fleet.send("check.done", suite="tests", passed=True)
    fleet.send("checkpoint.taken", checkpoint="bad")
    fleet.send("check.done", suite="tests", passed=True)
    assert kinds(fleet.alarm()) == ["check", "throttle", "pause", "fork", "fork"]
    return fleet


def finish_forks(fleet, *results, role="supervisor", passed=(True, True), **fields):
    decisions = []
    for fork, result, ok in zip(fleet.open("fork"), results, passed, strict=True):
        fleet.send("run.forked", fork["branch"], role, parent="r", checkpoint=fork["checkpoint"])
        decisions += fleet.send(
            "fork.finished", fork["branch"], role, passed=ok, result=result, **fields
        )
    return decisions


def test_forks_start_from_the_last_checkpoint_that_passed_everything(paused):
    assert [fork["checkpoint"] for fork in paused.open("fork")] == ["good", "good"]
    assert paused.answer("a", "read") == "ask"


def test_forks_that_agree_and_pass_replace_a_run_that_failed(paused):
    paused.propose("a", "read")
    decisions = finish_forks(paused, "same", "same")
    assert kinds(decisions)[:2] == ["adopt", "resume"]
    assert (paused.status()["state"], paused.status()["band"]) == ("running", "medium")
    assert paused.answer("a", "read") == "allow"
    assert "pause" not in kinds(paused.work(30))
    assert "pause" in kinds(paused.alarm())
    paused.assert_decisions_fit_the_schema()


@pytest.mark.parametrize(("role", "outcome"), [("supervisor", "resume"), ("agent", "adopt")])
def test_the_run_itself_goes_on_only_if_a_trusted_check_passes(paused, role, outcome):
    assert not kinds(paused.send("check.done", role=role, suite="golden", passed=True))
    assert paused.status()["state"] == "paused"
    assert of("forks.resolved", finish_forks(paused, "same", "same"))[0]["outcome"] == outcome


@pytest.mark.parametrize(
    ("results", "options", "why"),
    [
        (("one", "other"), {}, "disagree"),
        (("same", "same"), {"passed": (True, False)}, "failed their checks"),
        (("same", "same"), {"role": "agent"}, "own word"),
    ],
)
def test_otherwise_a_person_decides(paused, results, options, why):
    [escalation] = of("run.escalated", finish_forks(paused, *results, **options))
    assert why in escalation["reason"]
    assert "resume" not in kinds(paused.wait(10_000))
    assert kinds(paused.send("run.resumed", reviewer="x", adopt="r/fork-1"))[:2] == [
        "adopt",
        "resume",
    ]


def test_nobody_waits_for_forks_that_will_not_come(paused):
    forks = paused.open("fork")
    skipped = [
        paused.send("directive.acknowledged", directive=f["seq"], status="skipped") for f in forks
    ]
    assert "does not fork" in of("run.escalated", skipped[-1])[0]["reason"]


def test_a_fork_that_never_reports_is_halted(paused):
    for fork in paused.open("fork"):
        paused.send("directive.acknowledged", directive=fork["seq"], status="started")
    paused.send("run.forked", "r/fork-1", parent="r", checkpoint="good")
    assert not of("run.escalated", paused.wait(30))
    assert of("run.escalated", paused.wait(60))
    assert paused.status("r/fork-1")["state"] == "halted"


def test_forks_are_capped(paused):
    assert kinds(paused.send("usage.recorded", "r/fork-1", usd=5)) == ["halt"]
    scarce = Fleet(budget={"fleet_forks": 1})
    assert kinds(scarce.alarm("one")).count("fork") == 1
    assert "fleet_forks" in of("run.escalated", scarce.alarm("two"))[0]["reason"]


def test_forks_do_not_undo_a_persons_pause(paused):
    paused.send("run.paused", reviewer="x")
    finish_forks(paused, "same", "same")
    assert paused.status()["state"] == "paused"


def test_a_halt_is_for_good():
    fleet = Fleet()
    fleet.propose("a", "push")
    fleet.review("a")
    fleet.send("run.halted", reviewer="x")
    fleet.send("run.resumed", reviewer="x")
    fleet.send("run.started")
    fleet.send("run.started")
    assert [fleet.answer("a", "push"), fleet.answer("b", "read")] == ["deny", "deny"]


def test_delivery_waits_for_a_check_of_exactly_that_result():
    fleet = Fleet(suites={"tests": {}, "reference": {}}, compute={"pause": False})

    def check(**outcomes):
        seq = fleet.open("check")[-1]["seq"]
        for suite, passed in outcomes.items():
            fleet.send("check.done", suite=suite, passed=passed, directive=seq)
        fleet.send("directive.acknowledged", directive=seq)

    assert fleet.deliver("one")["code"] == "needs_check"
    check(tests=True, reference=True)
    assert fleet.deliver("two")["code"] == "needs_check"
    check(tests=True)
    assert "left out: reference" in fleet.deliver("two")["reason"]
    fleet.work(1)
    assert fleet.deliver("two")["code"] == "needs_check"
    check(tests=False, reference=True)
    assert fleet.deliver("two")["code"] == "check_failed"
    fleet.deliver("three")
    check(tests=True, reference=True)
    assert fleet.deliver("three")["decision"] == "allow"


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("api/**", "api/v1/users.py", True),
        ("api/**", "./src/../api/users.py", True),
        ("api/**", "api\\users.py", True),
        ("api/**", "/home/x/project/api/users.py", True),
        ("api/**", "src/api/users.py", False),
        ("api/**", "apiary/users.py", False),
        ("api/*.py", "api/v1/users.py", False),
        ("*.proto", "deep/down/a.proto", True),
        ("**/golden/", "tests/golden/a.json", True),
        ("a+b.txt", "aab.txt", False),
    ],
)
def test_path_patterns(pattern, path, matches):
    assert PathPatterns([pattern]).matches(path) == matches


def test_a_long_call_is_not_silence():
    fleet = Fleet()
    fleet.propose("a", "edit")
    assert not of("run.silent", fleet.wait(120))
    fleet.send("action.done", action="a", tool="edit")
    assert of("run.silent", fleet.wait(31))


def test_a_pause_outlasts_a_finish_and_someone_is_told(paused):
    paused.send("run.finished", outcome="delivered")
    assert of("run.escalated", paused.send("action.proposed", action="a", tool="read"))
    between_turns = Fleet()
    between_turns.send("run.finished", outcome="delivered")
    between_turns.send("run.paused", reviewer="x")
    assert between_turns.propose("a", "read")["code"] == "paused"


def test_imported_checks_do_not_answer_a_live_directive():
    fleet = Fleet()
    fleet.deliver()
    for suite in fleet.open("check")[0]["suites"]:
        fleet.send("check.done", mode="imported", suite=suite, passed=True)
    fleet.send("run.finished", mode="imported", outcome="failed")
    assert fleet.status()["state"] == "running"
    assert fleet.deliver()["code"] == "needs_check"


def test_a_long_chain_of_forks_ends_with_its_root():
    fleet = Fleet(budget={"run_forks": 1000})
    fleet.send("run.started", "0")
    for n in range(500):
        fleet.send("run.forked", str(n + 1), parent=str(n), checkpoint="c")
    assert kinds(fleet.send("run.finished", "0", outcome="failed")).count("halt") == 500
