"""Campaigns on a real Slurm. All share one cluster."""

import os

import pytest
import tomli_w

from tests.supervisor.site import PID, WAIT, alive
from tests.supervisor.test_campaign import outcomes
from tests.support import eventually, require
from tools.slurm_cluster import Cluster, lacking

pytestmark = pytest.mark.xdist_group("slurm")

SLURM = {"kind": "slurm", "poll_seconds": 1}
RECIPE = {
    "submit": 'sbatch --parsable --job-name "$TALLYSTICK_RUN" "$TALLYSTICK_SCRIPT"',
    "status": 'sacct -nP -j "$TALLYSTICK_JOB_ID" -o State,TotalCPU',
    "cancel": 'scancel "$TALLYSTICK_JOB_ID"',
    "poll_seconds": 1,
}
ID = 'echo "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}" >> "$OUT/pids"'
"""Notes the job's id, where `site.pids` finds it."""
BURN = "until [ $(( $(cut -d' ' -f14,15 /proc/$$/stat | tr ' ' +) )) -ge 50 ]; do " + (
    "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; done"
)
"""Uses half a second of CPU."""
TIMED_OUT = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"


@pytest.fixture(scope="module")
def cluster():
    lack = lacking()
    require(lack is None, lack)
    with Cluster() as started:
        yield started


@pytest.fixture
def slurm(cluster, site, monkeypatch):
    (site.folder / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{site.folder}/bin:{cluster.bin}:{os.environ['PATH']}")
    monkeypatch.setenv("REAL", str(cluster.bin))
    yield cluster
    cluster("scancel", "--user=root")


def stand_in(site, command, script):
    """Puts a script in front of one of Slurm's commands. The real ones are in $REAL."""
    (site.folder / "bin" / command).touch(mode=0o700)
    (site.folder / "bin" / command).write_text(f"#!/bin/sh\n{script}\n")


def plan(site, command, *options, scheduler=SLURM):
    job = {"name": "a", "command": command, "options": options}
    file = site.folder / "campaign.toml"
    file.write_text(tomli_w.dumps({"name": "c", "jobs": [job], "scheduler": scheduler}))
    return file


def spent(site, resource):
    usage = site.entries("usage.recorded", "c.a")
    return sum(u.get(resource, 0) for u in usage if u["purpose"] in ("work", "rework"))


def test_the_kind_is_all_that_a_user_writes(site, slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "urgent")
    command = f"echo oom-kill; [ $TALLYSTICK_ATTEMPT = 2 ] && {BURN} && echo $SLURM_JOB_NAME > out"
    assert outcomes(site, plan(site, command, scheduler={"kind": "slurm"}), 0) == {"a": "delivered"}
    assert site.read("c.jobs/a/tree/out") == "c.a"
    assert [crash["kind"] for crash in site.entries("job.crashed")] == ["out_of_memory"]
    assert 0.45 < spent(site, "cpu_seconds") < 2
    assert spent(site, "gpu_seconds") == 0


def test_a_job_that_is_preempted_and_requeued_is_left_to_slurm(site, slurm):
    campaign = site.start_campaign(plan(site, f"{BURN}; {ID}; {WAIT}"))
    [job] = site.pids()
    slurm("sbatch", "--partition=urgent", "--exclusive", "--wrap=true")
    site.pids(2)
    site.release()

    assert campaign.result()["a"].outcome == "delivered"
    assert site.pids() == [job] * 2 and not site.entries("job.crashed")
    assert spent(site, "cpu_seconds") > 0.9


@pytest.mark.parametrize(
    ("resource", "command", "tracked"),
    [
        ("cpu_seconds", "while :; do :; done", True),
        ("gpu_seconds", "exec sleep 600", True),
        ("gpu_seconds", "exec sleep 600", False),
    ],
)
def test_a_quota_stops_a_running_job(site, slurm, resource, command, tracked):
    if not tracked:
        stand_in(site, "sacct", "$REAL/sacct \"$@\" | sed 's,gres/gpu=2,,'")
    file = plan(site, f"{ID}; {command}", "--gres=gpu:2")
    tables = {"budget": {f"agent_{resource}": 1}, "supervisor": {"wait_minutes": 0}}
    assert site.start_campaign(file, **tables).result()["a"].outcome == "halted"

    [job] = site.pids()
    state, elapsed = slurm("sacct", "-XnP", "-j", job, "-o", "State,ElapsedRaw").split("|")
    assert state.startswith("CANCELLED")
    assert [entry["resource"] for entry in site.entries("budget.exhausted")] == [resource]
    assert spent(site, "gpu_seconds") == 2 * int(elapsed)


@pytest.mark.parametrize("scheduler", [SLURM, RECIPE], ids=["kind", "recipe"])
def test_an_array_is_delivered_when_its_last_task_ends(site, slurm, monkeypatch, scheduler):
    monkeypatch.setenv("SBATCH_ARRAY_INX", "0-2%2")
    command = f"{ID}; [ $SLURM_ARRAY_TASK_ID = 0 ] || {WAIT}; touch out$SLURM_ARRAY_TASK_ID"
    stand_in(site, "sacct", '$REAL/sacct "$@" | tee -a "$OUT/accounts"')
    campaign = site.start_campaign(plan(site, command, scheduler=scheduler))
    site.pids(3)
    eventually(lambda: (site.folder / "accounts").read_text().count("COMPLETED") >= 4)
    assert not site.entries("action.proposed")
    site.release()

    result = campaign.result()["a"]
    assert result.outcome == "delivered"
    assert site.git("ls-tree", "--name-only", result.commit).split() == ["out0", "out1", "out2"]


def test_an_array_fails_if_one_task_does(site, slurm):
    file = plan(site, "[ $SLURM_ARRAY_TASK_ID != 1 ]", "--array=0-2")
    tables = {"budget": {"run_resubmissions": 0}, "supervisor": {"wait_minutes": 0}}
    assert site.start_campaign(file, **tables).result()["a"].outcome == "halted"
    assert len(site.entries("job.crashed")) == 1


@pytest.mark.parametrize("scheduler", [SLURM, RECIPE], ids=["kind", "recipe"])
def test_a_job_that_its_owner_cancels_is_charged_and_not_resubmitted(site, slurm, scheduler):
    campaign = site.start_campaign(plan(site, f"{BURN}; {ID}; {WAIT}", scheduler=scheduler))
    [job] = site.pids()
    slurm("scancel", job)

    result = campaign.result()["a"]
    assert (result.outcome, result.reason) == (
        "halted",
        f"someone cancelled job {job} on the cluster",
    )
    assert site.pids() == [job] and spent(site, "cpu_seconds") > 0.45


def test_a_job_outlives_its_supervisor_and_a_pause_frees_its_allocation(site, slurm):
    file = plan(site, f"{PID}; {WAIT}")
    first = site.cli.spawn("campaign", file, "--policy", site.policy())
    [pid] = site.pids()
    [state] = site.tree.glob(".git/**/runs/*/run.json")
    eventually(lambda: "job.1.1.sh" in state.read_text())
    first.kill()
    first.wait()
    campaign = site.start_campaign(file)
    campaign.says("picking up")
    assert alive(pid)
    site.review("run.paused", "c.a")
    eventually(lambda: site.entries("directive.acknowledged"))
    assert slurm("squeue", "--noheader") == "" and site.pids() == [pid]
    site.release()
    site.review("run.resumed", "c.a")
    assert campaign.result()["a"].outcome == "delivered" and len(site.pids()) == 2


@pytest.mark.parametrize(
    ("first_try", "jobs"),
    [
        ("true", 1),
        ('$REAL/sbatch --hold "$@" > "$OUT/held"', 2),
        ('$REAL/sbatch "$@"; until [ -s "$OUT/pids" ]; do sleep 0.1; done', 1),
    ],
    ids=["lost", "queued", "started"],
)
def test_a_submit_that_times_out_is_retried_and_the_job_runs_once(site, slurm, first_try, jobs):
    script = f'if mkdir "$OUT/once"; then {first_try}; {TIMED_OUT}; fi; exec $REAL/sbatch "$@"'
    stand_in(site, "sbatch", script)
    assert site.start_campaign(plan(site, ID)).result()["a"].outcome == "delivered"
    if jobs == 2:
        slurm("scontrol", "release", (site.folder / "held").read_text().strip())
    eventually(lambda: slurm("squeue", "--noheader") == "")
    assert len(site.pids()) == 1


def test_a_supervisor_that_is_killed_during_a_submit_does_not_submit_again(site, slurm):
    stand_in(site, "sbatch", f'$REAL/sbatch "$@"; {WAIT}')
    file = plan(site, ID)
    first = site.cli.spawn("campaign", file, "--policy", site.policy())
    [job] = site.pids()
    first.kill()
    first.wait()
    site.release()
    campaign = site.start_campaign(file)
    campaign.says(f"job {job} had started")
    assert campaign.result()["a"].outcome == "delivered" and site.pids() == [job]


def test_a_submit_that_slurm_refuses_is_reported_at_once(site, slurm):
    campaign = site.start_campaign(plan(site, "true", "--partition=nowhere"))
    assert "nvalid partition" in campaign.result()["a"].reason
    assert not any("again" in line for line in campaign.said)


def test_a_job_that_sacct_does_not_know_ends_by_the_queue(site, slurm):
    stand_in(site, "sacct", "true")
    campaign = site.start_campaign(plan(site, "true", scheduler=SLURM | {"poll_seconds": 0.2}))
    assert campaign.result()["a"].outcome == "delivered"
    campaign.says("sacct has no end for job")


def test_a_cluster_with_no_accounting_still_delivers(site, slurm):
    (site.folder / "slurm.conf").write_text("ClusterName=bare\nSlurmctldHost=localhost\n")
    enter = f"nsenter --net={slurm.network} env SLURM_CONF=$OUT/slurm.conf"
    stand_in(site, "sacct", f'exec {enter} /usr/bin/sacct "$@"')
    campaign = site.start_campaign(plan(site, "true"))
    assert campaign.result()["a"].outcome == "delivered"
    campaign.says("this cluster keeps no accounts")


def test_a_job_that_waits_in_the_queue_is_heard_from(site, slurm):
    campaign = site.start_campaign(plan(site, "true", "--hold"))
    campaign.says("waits in Slurm's queue: JobHeld")
    eventually(lambda: len(site.entries("usage.recorded", "c.a")) >= 2)
    assert spent(site, "cpu_seconds") == 0
    site.review("run.halted", "c.a")
    assert campaign.result()["a"].outcome == "halted" and slurm("squeue", "--noheader") == ""


def test_a_job_that_nobody_knows_is_reported_and_given_up(site, slurm):
    stand_in(site, "sbatch", "echo 999999")
    campaign = site.start_campaign(plan(site, "true", scheduler=SLURM | {"poll_seconds": 0.2}))
    campaign.says("job 999999 is not in the queue, and sacct does not know its end")
    result = campaign.result()["a"]
    assert result.outcome == "halted" and "Slurm lost job 999999" in result.reason
