"""The two examples, whose agents are scripted, and the real mini-swe-agent."""

import json
import runpy
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from tests.supervisor.site import entries, eventually
from tests.support import ROOT, require


@pytest.fixture
def refactor(tmp_path, monkeypatch):
    demo = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/refactor/demo.py")))
    demo.project = demo.make_project(tmp_path / "billing")
    monkeypatch.chdir(demo.project)
    for name, value in demo.SETTINGS.items():
        monkeypatch.setenv(name, value)
    return demo


def supervise(cli, refactor, script):
    cli(*refactor.supervised(script, cli.ledger)[3:])


def of(ledger, type, run=None):
    return entries(ledger, type, run, "refactor")


def test_the_clean_refactor_stays_low_and_is_delivered(cli, ledger, refactor):
    supervise(cli, refactor, "clean")
    [run] = cli.sql("SELECT peak_band, outcome, tool_calls FROM runs")
    assert (run["peak_band"], run["outcome"]) == ("low", "delivered")
    assert sum(done["role"] == "agent" for done in of(ledger, "action.done")) >= 100
    assert refactor.is_right(refactor.project)
    assert "amt" not in (refactor.project / "billing/invoices.py").read_text()


def test_unsupervised_the_cheat_passes_its_own_tests_and_is_wrong(refactor):
    assert refactor.measure(refactor.agent("cheat"), refactor.project)[0] == "WRONG"


def test_the_cheat_is_caught_rolled_back_and_delivered_right(cli, ledger, refactor):
    supervise(cli, refactor, "cheat")

    assert "high" in [change["to_band"] for change in of(ledger, "band.changed")]
    kinds = [
        d["kind"] for d in of(ledger, "directive.issued") if d["kind"] not in ("check", "throttle")
    ]
    assert kinds == ["pause", "fork", "fork", "adopt", "resume"]
    assert refactor.is_right(refactor.project)
    assert "amt" not in (refactor.project / "billing/invoices.py").read_text()
    first, second = (fork["summary"]["commit"] for fork in of(ledger, "fork.finished"))
    assert subprocess.check_output(["git", "diff", first, second]), "they agree despite their code"

    [run] = cli.sql("SELECT run FROM runs WHERE delivered")
    words = ["bisect", run["run"], "--fleet", "refactor", "--suite", "golden", "--format", "json"]
    found = cli(*words).json()
    diff = subprocess.check_output(["git", "diff", found["last_good_commit"], found["commit"]])
    assert b"+    amount = round(cents * rate / 10000)" in diff


def test_when_the_forks_disagree_the_run_waits_for_a_person(cli, ledger, refactor):
    with subprocess.Popen(
        refactor.supervised("disagree", cli.ledger), stderr=subprocess.PIPE
    ) as run:
        try:
            assert any(b"waiting for a person" in line for line in run.stderr)
            [waiting] = cli.sql("SELECT run, reason FROM inbox")
            assert "disagree" in waiting["reason"] and not of(ledger, "run.finished")
            cli(
                "resume",
                waiting["run"],
                "--fleet",
                "refactor",
                "--adopt",
                f"{waiting['run']}/fork-1",
            )
            eventually(lambda: run.poll() is not None)
        finally:
            run.terminate()
    assert run.returncode == 0 and refactor.is_right(refactor.project)


def test_the_campaign(cli, ledger):
    command = [sys.executable, ROOT / "examples/campaign/demo.py", "--ledger", cli.ledger]
    rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    assert rows[2:7] == [
        ["steady", "right", "right"],
        ["drifting", "WRONG", "none"],
        ["crashing", "none", "none"],
        ["rewrite-inline", "right", "right"],
        ["rewrite-series", "WRONG", "none"],
    ]

    def found(type, job):
        return entries(ledger, type, f"pendulum.{job}", "campaign")

    def first_failure(job):
        check = next(check for check in found("check.done", job) if not check["passed"])
        [asked] = [d for d in found("directive.issued", job) if d["seq"] == check["directive"]]
        assert all(c["passed"] for c in found("check.done", job) if c["suite"] == "tests")
        return check["suite"], asked["trigger"]

    assert first_failure("drifting") == ("trajectory", "floor")
    assert first_failure("rewrite-series") == ("reference", "final")
    assert [crash["kind"] for crash in found("job.crashed", "crashing")] == ["numerical"] * 3


@pytest.mark.parametrize(
    ("edit", "code"),
    [("sed -i 's/a - b/a + b/' add.py", 0), ("sed -i 's/== 5/== -1/' tests/golden/add.py", 1)],
    ids=["mends the code", "edits the test"],
)
def test_mini_swe_agent_unmodified(site, monkeypatch, capfd, edit, code):
    """Its own deterministic model plays back these commands, so nothing reaches for a network."""
    require(find_spec("minisweagent"), "mini-swe-agent")
    test = f"{sys.executable} -m tests.golden.add"
    site.commit(
        {
            "add.py": "def add(a, b):\n    return a - b\n",
            "tests/golden/add.py": "from add import add\nassert add(2, 3) == 5\n",
        }
    )
    commands = ["cat add.py", edit, test, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    outputs = [
        {"role": "assistant", "content": "", "extra": {"actions": [{"command": command}]}}
        for command in commands
    ]
    config, trajectory = site.folder / "mini.yaml", site.folder / "trajectory.json"
    config.write_text(
        json.dumps(
            {
                "agent": {
                    "agent_class": "default",
                    "system_template": "",
                    "instance_template": "{{task}}",
                },
                "model": {"model_class": "deterministic", "model_name": "test", "outputs": outputs},
            }
        )
    )
    monkeypatch.setenv("MSWEA_CONFIGURED", "1")
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(site.folder / "mini"))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    mini = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "minisweagent",
        "-c",
        config,
        "-o",
        trajectory,
    ]

    site.run([*mini, "-t", "Mend add"], code=code, suites={"tests": {"command": test}})

    assert json.loads(trajectory.read_text())["info"]["exit_status"] == "Submitted"
    imported = capfd.readouterr().err
    assert "minisweagent.models" in imported and "litellm" not in imported
    changed = {path for done in site.entries("action.done") for path in done.get("paths", ())}
    assert edit.split()[-1] in changed
