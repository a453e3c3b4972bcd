import shlex
import sys
from contextlib import closing
from itertools import groupby
from pathlib import Path

import pytest

from tallystick.governor.policy.file import policy_tables
from tallystick.lab import advice, plots, tuning
from tallystick.lab.compare import estimate
from tallystick.lab.fleet import Fleet
from tallystick.lab.link import FLEET, Link, sender_of
from tallystick.lab.world import load_world
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.policy_file import load_policy
from tests.lab.support import job, short
from tests.support import ROOT, Cli, event

PNG = b"\x89PNG"


@pytest.fixture
def small(tmp_path):
    path = tmp_path / "world.toml"
    path.write_text('base = "hopeful"\n[work]\nstretch = 60\n[gates]\nactions = 4\nharmful = 0.5\n')
    return "--world", path


def pictures(folder):
    return sorted(path.name for path in folder.iterdir() if path.read_bytes().startswith(PNG))


def test_compare_repeats_and_matches_what_is_spent(cli, small):
    words = ["lab", "compare", *small, "--runs", 100, "--policies", "joint,fixed", "--seed", 5]
    rows = cli(*words, "--format", "json").json()
    assert [row["policy"] for row in rows] == ["joint", "fixed"]
    few = [*words, "--runs", 20, "--format", "json"]
    assert cli(*few).json() == cli(*few).json()
    for row in rows:
        assert row["compute"] == pytest.approx(100 * 390, rel=0.03)
        assert row["human_minutes"] == pytest.approx(100 * 0.3 * 15, rel=0.2)
        assert row["silent_errors"] + row["correct_deliveries"] + row["undelivered"] == 100
        assert row["silent_errors"] == row["drift_errors"] + row["catastrophe_errors"]
        assert row["silent_errors"] == sum(v for k, v in row.items() if k.startswith("errors_"))
        assert row["vs_fixed_ranked"]["ratio"] > 0
    assert rows[0]["vs_fixed"]["ratio"] == pytest.approx(
        rows[1]["silent_errors"] / rows[0]["silent_errors"], abs=0.001
    )


def test_the_default_is_held_against_baselines_that_spend_what_it_did(cli):
    words = ["--runs", 160, "--policies", "default", "--signal-auroc", 0.5, "--compute-budget", 0.5]
    [row] = cli("lab", "compare", *words, "--format", "json").json()
    ranked = row["baselines"]["fixed_ranked"]
    assert row["world"] == "measured" and row["meets_budget"] and row["extra_compute"] < 0.4
    assert ranked["extra_compute"] == pytest.approx(row["extra_compute"], abs=0.03)
    assert ranked["human_minutes"] == pytest.approx(row["human_minutes"], rel=0.15)
    ratio = ranked["silent_errors"] / row["silent_errors"]
    assert row["vs_fixed_ranked"]["ratio"] == pytest.approx(ratio)


def test_a_sweep_prints_every_world_and_draws_its_plots(cli, small, tmp_path):
    result = cli("lab", "compare", *small, "--sweep", "--runs", 3, "--plots", tmp_path / "plots")
    assert result.out.count("Simulated: 3 runs") == 6
    assert "faded since tuning" in result.out and "joint_no_fallback" in result.out
    assert "about 6,000 runs" in result.err
    names = ["causes", "crossover", "frontier", "kinds"]
    assert pictures(tmp_path / "plots") == [f"lab-{name}.png" for name in names]


def test_a_marker_at_zero_is_drawn_whole(cli, small, tmp_path, monkeypatch):
    figures = {}
    monkeypatch.setattr(plots, "_save", lambda figure, _, name: figures.setdefault(name, figure))
    cli("lab", "compare", *small, "--runs", 2, "--policies", "fixed", "--plots", tmp_path)
    markers = [marker for axes in figures["kinds"].axes for marker in axes.collections]
    assert markers and not any(marker.get_clip_on() for marker in markers)


def test_a_budget_that_cannot_be_met_is_said(cli, small):
    result = cli(
        "lab", "compare", *small, "--runs", 40, "--policies", "fixed", "--compute-budget", 0
    )
    assert "extra compute, not 0%" in result.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["compare", "--policies", "best"], "there is no policy 'best'"),
        (["compare", "--signal-auroc", "0.2"], "--signal-auroc: signal.auroc"),
        (["compare", "--signal-auroc", "nan"], "--signal-auroc: signal.auroc"),
        (["compare", "--runs", "0"], "0 is not in the range"),
        (["compare", "--world", "absent.toml"], "absent.toml: No such file"),
        (["tune", "--output", "absent/policy.toml"], "cannot write"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(cli, words, message):
    assert message in cli("lab", *words, code=2).err


@pytest.mark.parametrize("words", [["fit"], ["tune", "--quick", "--trials", 1, "--runs", 2]])
def test_output_never_replaces_a_file(cli, words, tmp_path):
    mine = tmp_path / "policy.toml"
    mine.write_text("# mine")
    assert "policy.toml exists" in cli("lab", *words, "--output", mine, code=2).err
    assert mine.read_text() == "# mine"


def test_only_tuning_and_plots_need_the_extra(cli, small, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "fixed_ranked" in cli("lab", "compare", *small, "--runs", 2).out
    hint = shlex.join([sys.executable, "-m", "pip", "install", "-e", f"{ROOT}[lab]"])
    assert hint in cli("lab", "tune", *small, code=2).err
    assert hint in cli("lab", "compare", "--plots", tmp_path, code=2).err


def test_tune_writes_the_best_policy_in_the_fleets_own_steps(cli, small, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "QUICK", tuning.Effort(runs=4))
    path = tmp_path / "policy.toml"
    words = ["--quick", "--trials", 2, "--runs", 60, "--compute-budget", "40%", "--output", path]
    rows = cli("lab", "tune", *small, *words, "--format", "json", "--plots", tmp_path / "p").json()
    (chosen,) = [row for row in rows if row["chosen"]]
    worth = {r["policy"]: r["correct_deliveries"] - r["catastrophe_steps"] / 100 for r in rows}
    assert all(worth[chosen["policy"]] >= worth[r["policy"]] for r in rows if r["meets_budget"])
    checks = load_policy(path).checks
    assert checks.floor_steps == chosen["usual_floor"]["every_steps"]
    assert checks.low.final_repeats == chosen["usual_floor"]["final_checks"]
    assert "lab-tuning.png" in pictures(tmp_path / "p")


def test_a_tuned_file_asks_for_a_pilot_of_fair_size_and_says_what_it_lacks(cli, small):
    words = ["--runs", 4, "--policies", "joint,fixed", "--format", "json"]
    joint, fixed = cli("lab", "compare", *small, *words).json()
    joint |= {"healthy_runs_high": 0.0, "healthy_runs_medium": 0.25}
    text = advice.policy_file(joint, fixed, load_world(small[1]), Path("a b.toml"))
    assert "--medium 0.25 --high 0.01 --policy 'a b.toml' > 'a b-calibrated.toml'\n" in text
    prose = text.replace("\n# ", " ")
    assert "at least 99 healthy runs" in prose and "sets no budgets" in prose


def test_gates_shows_a_ledgers_catch_rate_beside_the_model(cli, small, tmp_path):
    events = []
    for number in range(15):
        run, at = f"canary-{number}", f"2026-01-01T10:{number:02}:00Z"
        events += [
            event("canary.planted", run),
            event("run.finished", run, outcome="delivered"),
            event("verdict.given", run, wrong=number < 11, by="ada", at=at),
        ]
    cli.append(events)
    words = ["lab", "gates", *small, "--tasks", 3]
    study = cli(*words, "--format", "json", "--plots", tmp_path / "plots").json()
    measured = [(row["canaries"], row["catch_rate"]) for row in study["measured"]]
    assert measured == [(10, 1.0), (5, 0.2)]
    assert {(row["mode"], row["fatigue"]) for row in study["modes"]} == {
        (mode, fatigue) for mode in ("all", "irreversible", "risk") for fatigue in (False, True)
    }
    assert pictures(tmp_path / "plots") == ["lab-attention.png", "lab-gates.png"]
    assert "Measured on the ledger's canaries" in cli(*words).out


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A simulated fleet whose events also went to a ledger on disk, which drew the same audits."""
    folder = tmp_path_factory.mktemp("recorded") / "ledger"
    truth = short(
        work={"steps": 6, "stretch": 1},
        faults={"drifts": 0.6},
        checks={"cost": 2},
        signal={"auroc": 0.8, "ramp": 1, "burst_steps": 1},
        people={"minutes": 7, "audit_catch": 1},
        budget={"compute": 0, "reviews": 0, "audits": 0.6},
    )
    with closing(FolderLedger(folder, create=True, clock=lambda: 1)) as ledger:
        events, policies = [], []

        class Recording(Link):
            def __init__(self, policy, seed):
                super().__init__(policy, seed)
                policies.append(policy_tables(policy))

            def admit(self, kind, run, fields):
                events.append({"id": f"e{self.state.size}", "type": kind, "run": run, **fields})
                return super().admit(kind, run, fields)

        fleet = Fleet(job("fixed", truth, 250), Recording)
        fleet.link.fleet.keys = ledger.keys()
        report = fleet.run()
        (policy,) = policies
        ledger.submit([events.pop(0) | {"fleet": FLEET}], Sender("owner"), policy)
        for sender, batch in groupby(events, lambda sent: sender_of(sent["type"])):
            receipts = ledger.submit([sent | {"fleet": FLEET} for sent in batch], sender)
            assert all(receipt.status == "recorded" for receipt in receipts)
    return Cli(folder), truth, report


def test_a_ledger_counts_the_simulated_audits_as_the_lab_does(recorded):
    cli, truth, report = recorded
    (row,) = cli.sql("SELECT delivered, estimate, low, high FROM silent_errors")
    assert row.pop("delivered") == report.column("delivered").sum()
    assert row == pytest.approx(estimate(truth, report.outcomes)._asdict(), abs=1e-3)


def test_fit_recovers_the_world_that_made_a_ledger(recorded, tmp_path):
    cli, truth, _ = recorded
    result = cli("lab", "fit", "--output", tmp_path / "fitted.toml")
    fitted = load_world(tmp_path / "fitted.toml")
    assert fitted.work == truth.work
    assert fitted.checks.cost == pytest.approx(2, rel=0.02)
    assert fitted.people.minutes == 7
    assert fitted.faults.drifts + fitted.faults.catastrophes == pytest.approx(0.62, abs=0.2)
    assert "not measured" in result.out


def test_fit_needs_runs(cli):
    cli.append([event("run.finished", outcome="delivered")])
    assert "needs 10 finished runs, and the ledger has 1" in cli("lab", "fit", code=2).err


@pytest.mark.parametrize("words", [["lab", "fit"], ["lab", "gates"], ["replay"]])
def test_a_misspelt_fleet_is_refused_with_the_real_ones(cli, words):
    cli.append([event("run.started")])
    assert "no fleet 'nihgt'; it has 'default'" in cli(*words, "--fleet", "nihgt", code=1).err


def test_fit_takes_the_share_delivered_wrong_from_the_report(cli, tmp_path):
    (tmp_path / "policy.toml").write_text("[audit]\nrate = 1\nsensitivity = 0.5\n")
    runs = [f"r{number}" for number in range(40)]
    events = [event("run.finished", run, outcome="delivered") for run in runs]
    events += [event("verdict.given", run, wrong=run in runs[:4]) for run in runs[:30]]
    cli.append(events, "--policy", tmp_path / "policy.toml")
    [row] = cli.sql("SELECT estimate / delivered AS share FROM silent_errors")
    assert f"{row['share']:.1%} were delivered wrong" in cli("lab", "fit").out
