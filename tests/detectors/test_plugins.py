"""Users' own detectors: installed for real, missing, at another version, and broken."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tallystick.detectors import Detector, Signal, plugins
from tallystick.streams import snapshots
from tests.detectors.support import stored
from tests.support import ROOT, TALLYSTICK, event

EXAMPLE = ROOT / "examples" / "own_detector"


def test_the_example_installs_and_moves_a_run(cli, tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    uv = shutil.which("uv", path=Path(sys.executable).parent)
    install = [
        uv,
        "pip",
        "install",
        "-q",
        "--python",
        sys.executable,
        "--no-deps",
        "--offline",
        "--target",
        site,
    ]
    subprocess.run([*install, source], check=True)

    def with_it(*words, stdin=None):
        env = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(
            [*TALLYSTICK, *cli.words(words)], input=stdin, env=env
        ).decode()

    with_it("append", stdin=subprocess.check_output([sys.executable, source / "demo.py"]))
    (run,) = cli.sql("SELECT peak_band, reason FROM runs")
    assert run["peak_band"] == "medium"
    assert "more warnings: 4 in one call" in run["reason"]
    assert with_it("replay").strip().endswith("came out the same")
    assert "warnings 1.0 (here: not installed)" in cli("replay").out
    cli("verify")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a class of this module the one installed plug-in, `mine`, or removes it."""
    info = tmp_path / "site" / "mine.dist-info"
    info.mkdir(parents=True)
    monkeypatch.syspath_prepend(info.parent)

    def install(name=None, version="1"):
        (info / "METADATA").write_text(f"Name: mine\nVersion: {version}\n")
        point = f"mine = {__name__}:{name}" if name else ""
        (info / "entry_points.txt").write_text(f"[{plugins.GROUP}]\n{point}\n")
        plugins.installed.cache_clear()
        snapshots.code_version.cache_clear()

    yield install
    install()


class Counting(Detector):
    observes = ("action.done",)
    signals = {"many": Signal("the fleet has taken {} actions")}

    def __init__(self):
        self.actions = 0

    def observe(self, run, entry, context):
        self.actions += 1
        run.evidence.set("many", self.actions / 2, self.actions)
        run.evidence.cite("many", entry.seq)  # Not an id, which must do no harm.


def act(cli, count=1):
    cli.append([event("action.done", tool="step") for _ in range(count)])


def recorded(cli, kind):
    return [entry.data for entry in stored(cli) if entry.type == kind]


def reason(cli):
    return cli.sql("SELECT reason FROM runs")[0]["reason"]


def test_a_writer_without_it_says_so_and_the_next_one_with_it_catches_up(cli, install):
    install("Counting")
    act(cli, 2)
    assert "2 actions" in reason(cli)
    install()
    with pytest.warns(RuntimeWarning, match=r"mine 1 \(here: not installed\)"):
        act(cli)
    assert reason(cli) == "no signal stands out"
    install("Counting")
    act(cli)
    assert "4 actions" in reason(cli)
    assert [data["detectors"].get("mine") for data in recorded(cli, "policy.set")] == [
        "1",
        None,
        "1",
    ]
    assert cli("replay").out.strip().endswith("came out the same")


def test_another_version_takes_over_and_replay_does_not_vouch_for_the_first(cli, install):
    install("Counting")
    act(cli)
    install("Counting", "2")
    with pytest.warns(RuntimeWarning, match=r"mine 1 \(here: 2\)"):
        act(cli)
    assert [data["version"] for data in recorded(cli, "detector.reported")] == ["1", "2"]
    assert "not compared" in cli("replay").out


class Learning(Counting):
    """Its signal is the number of wrong verdicts that it has recalled."""

    def observe(self, run, entry, context):
        run.evidence.set("many", self.actions, self.actions)

    def learn(self, run, entry):
        return {"errors": self.actions + 1} if entry.data.get("wrong") else None

    def recall(self, run, learned):
        self.actions = learned["errors"]


def test_what_it_learns_from_verdicts_reaches_the_next_process(cli, install):
    install("Learning")
    cli.append([event("run.finished", "old", outcome="delivered")])
    cli.append([event("verdict.given", "old", wrong=True)])
    act(cli)
    assert recorded(cli, "detector.reported")[-1]["signals"]["mine.many"]["value"] == 1


class Raises(Counting):
    def observe(self, run, entry, context):
        entry.data.clear()
        raise KeyError("oops")


class Exits(Counting):
    def learn(self, run, entry):
        sys.exit(3)


class GivesNan(Counting):
    def observe(self, run, entry, context):
        run.evidence.set("many", float("nan"), 1)


class LacksDetails(Counting):
    def observe(self, run, entry, context):
        run.evidence.set("many", 1.0)


class LearnsNoJson(Counting):
    def learn(self, run, entry):
        return {"model": object()}


@pytest.mark.parametrize("name", ["Raises", "Exits", "GivesNan", "LacksDetails", "LearnsNoJson"])
def test_one_that_fails_loses_no_event_and_is_reported_once_a_run(cli, install, name):
    install(name)
    with pytest.warns(RuntimeWarning, match="the detector mine failed in run r"):
        act(cli, 2)
    act(cli)
    assert [data["tool"] for data in recorded(cli, "action.done")] == ["step"] * 3
    assert sum("error" in data for data in recorded(cli, "detector.reported")) == 1


class KeepsText(Counting):
    @staticmethod
    def extract(event):
        event.data.clear()
        return {"said": "a secret"}


class CannotBeSaved(Counting):
    def __init__(self):
        self.actions, self.rule = 0, lambda: None


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("Missing", "is left out"),
        ("Path", "not a tallystick.detectors.Detector"),
        ("KeepsText", "failed to extract"),
        ("CannotBeSaved", "no snapshot was saved"),
    ],
)
def test_other_faults_are_named_and_lose_no_event(cli, install, name, warning):
    install(name)
    with pytest.warns(RuntimeWarning, match=warning):
        act(cli, 210)
    assert [data["tool"] for data in recorded(cli, "action.done")] == ["step"] * 210
    assert "a secret" not in str(stored(cli))
