import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from tallystick.supervisor.scheduler import Submission
from tests.supervisor.site import PID, WAIT, alive, frozen
from tests.support import eventually


def plan(site, jobs, **tables):
    listed = [{"name": name, "command": command} for name, command in jobs.items()]
    file = site.folder / "campaign.toml"
    file.write_text(tomli_w.dumps({"name": "c", "jobs": listed, **tables}))
    return file


def outcomes(site, file, code, **tables):
    words = ["campaign", file, "--policy", site.policy(**tables), "--format", "json"]
    return {row["job"]: row["outcome"] for row in site.cli(*words, code=code).json()}


def test_jobs_work_apart_from_one_base_and_are_not_run_twice(site):
    site.write({"input": "uncommitted"})
    jobs = dict.fromkeys("abc", f"{PID}; test ! -e out && cp input out")
    file = plan(site, jobs)
    for _ in range(2):
        assert outcomes(site, file, 0) == dict.fromkeys("abc", "delivered")
    assert len(site.pids()) == 3
    assert site.read("c.jobs/b/tree/out") == "uncommitted"
    assert site.git("status", "--short") == "?? input"


def test_a_job_cannot_write_the_users_dependencies_and_idle_copies_are_shared(site):
    site.commit({".gitignore": "node_modules/\n"})
    files = {"small": "1", "same": "1", "large": "1" * 2**21}
    site.write({f"node_modules/{name}": text for name, text in files.items()})
    spoil = "cd node_modules; chmod u+w large; echo 2 > small; echo 2 > large"
    look = "cd node_modules; grep -q 1 small && grep -q 1 large"
    file = plan(site, {"a": spoil, "b": look}, parallel=1)
    assert outcomes(site, file, 0) == dict.fromkeys("ab", "delivered")
    assert {name: site.read(f"node_modules/{name}") for name in files} == files
    assert site.read("c.jobs/a/tree/node_modules/small") == "2"
    a, b = (site.tree / f"c.jobs/{job}/tree/node_modules/same" for job in "ab")
    assert a.samefile(b) and not a.samefile(site.tree / "node_modules/same")


def test_results_go_to_the_ignored_folder_that_a_variable_names(site, monkeypatch):
    site.commit({".gitignore": "results/"})
    (site.tree / "results").mkdir()
    monkeypatch.setenv("RESULTS", str(site.tree / "results"))
    assert outcomes(site, plan(site, {"a": 'echo 1 > "$RESULTS/a"'}), 0) == {"a": "delivered"}
    assert site.read("results/a") == "1"


def test_no_job_starts_once_the_quota_is_spent(site):
    spend = f"""{PID}; echo '{{"type": "usage.recorded", "usd": 6}}' >> "$TALLYSTICK_EVENTS" """
    file = plan(site, dict.fromkeys("abc", spend), parallel=1)
    tables = {"budget": {"agent_usd": 10}, "supervisor": {"wait_minutes": 0, "poll_seconds": 60}}
    found = outcomes(site, file, 1, **tables)
    assert (found["a"], found["c"]) == ("delivered", "halted")
    assert len(site.pids()) == 2


def test_a_terminated_campaign_is_picked_up(site):
    file = plan(site, {"a": "true", "b": f"{PID}; {WAIT}", "c": "true"}, parallel=1)
    first = site.cli.spawn("campaign", file, "--policy", site.policy())
    [pid] = site.pids()
    first.send_signal(signal.SIGTERM)
    assert first.wait() == 1 and not alive(pid)
    site.release()
    assert outcomes(site, file, 0) == dict.fromkeys("abc", "delivered")
    assert len(site.entries("run.started", "c.a")) == 1


# A stand-in for a cluster: real detached processes behind the same commands.
SCHEDULER = {
    "submit": """
( setsid "$TALLYSTICK_SCRIPT" & echo $! > $$.pid
  wait $! && echo "COMPLETED|00:01.500" > $$.state || echo "FAILED|00:01" > $$.state ) &
until [ -s $$.pid ]; do sleep 0.01; done; echo Submitted job $$""",
    "status": "cat $TALLYSTICK_JOB_ID.state 2>/dev/null || echo RUNNING",
    "cancel": "kill $(cat $TALLYSTICK_JOB_ID.pid)",
    "poll_seconds": 0.05,
}
PAUSING = {
    "pause": "kill -STOP $(cat $TALLYSTICK_JOB_ID.pid)",
    "resume": "kill -CONT $(cat $TALLYSTICK_JOB_ID.pid)",
}


def test_a_scheduled_job_outlives_its_supervisor_and_can_be_paused(site):
    file = plan(site, {"a": f"{PID}; {WAIT}"}, scheduler=SCHEDULER | PAUSING)
    first = site.cli.spawn("campaign", file, "--policy", site.policy())
    [pid] = site.pids()
    site.review("run.paused", "c.a")
    eventually(lambda: site.entries("directive.acknowledged") and frozen(pid))
    first.kill()
    first.wait()
    site.review("run.resumed", "c.a")
    site.release()

    assert outcomes(site, file, 0) == {"a": "delivered"}
    assert site.pids() == [pid]


def test_a_scheduler_runs_resubmits_and_cancels(site):
    jobs = {
        "flaky": 'echo oom-kill; [ $TALLYSTICK_ATTEMPT = 2 ] && echo "it\'s done" > out',
        "endless": f"{PID}; exec sleep 600",
    }
    file = plan(site, jobs, scheduler=SCHEDULER)
    campaign = site.start_campaign(file)
    [pid] = site.pids()

    site.review("run.paused", "c.endless")
    eventually(lambda: not alive(pid))
    site.review("run.resumed", "c.endless")
    _, second = site.pids(2)
    site.review("run.halted", "c.endless")

    assert campaign.result()["endless"].outcome == "halted" and not alive(second)
    assert site.read("c.jobs/flaky/tree/out") == "it's done"
    assert [crash["kind"] for crash in site.entries("job.crashed")] == ["out_of_memory"]
    usage = site.entries("usage.recorded", "c.flaky")
    assert [(u["purpose"], u["cpu_seconds"]) for u in usage] == [("work", 1), ("rework", 1.5)]


def test_a_jobs_script_can_run_though_a_child_was_started_while_it_was_written(tmp_path):
    """Whenever a file is opened, a child inherits all that is open, as another thread's might."""
    children = []

    def fork(_, event, function):
        if event == "c_return" and function in (open, os.open):
            held = [int(name) for name in os.listdir("/dev/fd")]  # noqa: PTH208
            files = [number for number in held if Path(f"/dev/fd/{number}").is_file()]
            children.append(subprocess.Popen(["sleep", "600"], pass_fds=files))

    sys.setprofile(fork)
    try:
        Submission(tmp_path / "job.sh").write(["exit 7"])
        sys.setprofile(None)
        assert subprocess.run([tmp_path / "job.sh"]).returncode == 7
    finally:
        sys.setprofile(None)
        for child in children:
            child.kill()
            child.wait()
    assert (tmp_path / "job.sh").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("late_polls", "charged"), [(5, 42), (6, 0)])
def test_a_cancelled_jobs_cpu_time_is_awaited_for_five_polls(site, late_polls, charged):
    status = f"""echo >> "$OUT/polls"
[ $(wc -l < "$OUT/polls") -gt {late_polls} ] && used=00:42.000 || used=00:00:00
echo "CANCELLED by 0|$used" """
    recipe = {"submit": "echo 7", "status": status, "cancel": "true", "poll_seconds": 0.01}

    assert outcomes(site, plan(site, {"a": "true"}, scheduler=recipe), 1) == {"a": "halted"}

    usage = site.entries("usage.recorded", "c.a")
    assert sum(u.get("cpu_seconds", 0) for u in usage if u["purpose"] == "work") == charged
    assert (site.folder / "polls").read_text().count("\n") == 6


def test_a_submit_command_that_fails_is_reported(site):
    failing = {"submit": "echo no such queue >&2; exit 1", "status": "true", "cancel": "true"}
    result = site.cli("campaign", plan(site, {"a": "true"}, scheduler=failing), code=1)
    assert "no such queue" in result.out


def test_a_job_that_started_with_no_known_id_is_never_submitted_again(site):
    submit = '"$TALLYSTICK_SCRIPT"; echo timed out >&2; exit 1'
    file = plan(site, {"a": PID}, scheduler=SCHEDULER | {"submit": submit})
    for _ in range(2):
        assert "its job's id is unknown" in site.cli("campaign", file, code=1).out
    assert len(site.pids()) == 1


SCHEDULED = 'name = "c"\n[[jobs]]\nname = "a"\ncommand = "x"\n[scheduler]\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            'name = "c"\n[[jobs]]\nname = "a"\ncomand = "x"',
            "line 4: unknown key jobs.comand; did you mean command?",
        ),
        (
            'name = "c"\n[[jobs]]\nname = "a"\n[[jobs]]\nname = "b"\ncommand = "x"',
            "line 2: jobs.command",
        ),
        (
            'name = "c"\n[[jobs]]\nname = "a"\ncommand = "x"\n[[jobs]]\nname = "/"',
            "line 6: jobs.name",
        ),
        (
            'name = "c"\njobs = [\n{name = "a", command = "x"},\n{name = "b"}]',
            "line 4: jobs.command",
        ),
        ('name = "c"\n[[jobs]]\nname = "../a"\ncommand = "x"', "letters, digits"),
        (
            'name = "c"\n' + '[[jobs]]\nname = "a"\ncommand = "x"\n' * 2,
            "line 6: jobs.name: 2 jobs are named a",
        ),
        ('name = "c"\njobs = [', "not TOML"),
        (SCHEDULED + 'submit = "x"', 'line 5: scheduler: give kind = "slurm", or the commands'),
        (SCHEDULED + 'kind = "pbs"', "line 6: scheduler.kind"),
        (SCHEDULED + 'kind = "slurm"\nstatus = "x"', "takes no status"),
        (SCHEDULED + 'kind = "slurm"\noptions = ["-p", "gpu"]', "line 7: scheduler.options: 'gpu'"),
        (SCHEDULED + 'kind = "slurm"\noptions = ["--wait"]', "cannot be supervised with --wait"),
        (SCHEDULED + 'submit="x"\nstatus="x"\ncancel="x"\noptions=["-n2"]', "are for sbatch"),
    ],
)
def test_a_bad_file_is_explained(site, text, complaint):
    (site.folder / "c.toml").write_text(text)
    assert complaint in site.cli("campaign", site.folder / "c.toml", code=2).err
    assert site.ledger.reader().heads() == []
