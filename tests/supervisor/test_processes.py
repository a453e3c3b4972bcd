import os
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pytest

from tallystick.supervisor.crashes import read_cause
from tallystick.supervisor.jobs import JobExit, LocalLauncher
from tallystick.supervisor.state import make_scratch
from tests.supervisor.site import PID, WAIT, alive, frozen, python, sh
from tests.support import eventually

DAEMON = """
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    os.execve("/bin/sh", ["sh", "-c", 'trap "" TERM; echo $$ >> $0/pids; exec sleep 600',
                          os.environ["OUT"]], {"PATH": os.defpath})
"""
"""Leaves its parent, its session and its environment, and ignores SIGTERM."""


def test_pause_resume_and_halt_reach_the_whole_tree(site):
    run = site.start(python(f"{DAEMON}os.execvp('sh', {sh(f'{PID}; exec sleep 600')})"))
    pids = site.pids(2)

    site.review("run.paused")
    eventually(lambda: all(map(frozen, pids)))
    run.says("waiting for a person")
    os.kill(pids[0], signal.SIGCONT)
    eventually(lambda: frozen(pids[0]))
    site.review("run.resumed")
    eventually(lambda: not any(map(frozen, pids)))
    site.review("run.halted")

    assert run.result()[1:3] == ("halted", "halted by ada")
    assert not any(map(alive, pids))
    acknowledged = {done["directive"] for done in site.entries("directive.acknowledged")}
    assert acknowledged == {issued["seq"] for issued in site.entries("directive.issued")}


def test_what_a_finished_job_leaves_running_is_ended(site):
    site.run(sh(f"""setsid sh -c '{PID}; exec sleep 600' & until [ -s "$OUT/pids" ]; do :; done"""))
    assert not alive(*site.pids())


def test_a_throttled_job_is_frozen_for_most_of_the_time(site):
    scratch = make_scratch()
    job = LocalLauncher(scratch).start(
        sh(f"{PID}; exec sleep 600"), site.tree, dict(os.environ), lambda: None
    )
    [pid] = site.pids()
    job.set_speed(0.2)
    samples = [(frozen(pid), time.sleep(0.003))[0] for _ in range(200)]
    job.set_speed(1)
    assert not frozen(pid)
    job.stop()
    subprocess.run(["rm", "-r", scratch], check=True)
    assert 0.5 < sum(samples) / len(samples) < 1


@pytest.mark.parametrize("fate", ["used", "killed", "unused"])
def test_a_shim_that_is_started_early_runs_the_job_or_is_ended(site, fate):
    scratch, woken = make_scratch(), threading.Event()
    with LocalLauncher(scratch).ready() as launcher:
        [early] = [int(path.read_text()) for path in scratch.glob("*.pid")]
        if fate == "killed":
            os.kill(early, signal.SIGKILL)
            eventually(lambda: not psutil.pid_exists(early))
        if fate != "unused":
            command = sh('echo $PPID > "$OUT/pids"; exit 3')
            job = launcher.start(command, site.tree, dict(os.environ), woken.set)
            assert woken.wait(60) and job.ending().code == 3
            assert (site.pids() == [early]) == (fate == "used")
    eventually(lambda: not alive(early))
    shutil.rmtree(scratch)


def test_cpu_and_memory_of_descendants_are_counted_and_capped(site):
    burn = "import time\nheld = b'x' * 80_000_000\nwhile time.process_time() < 600: pass"
    run = site.start(python(f"os.fork() and os.wait()\n{burn}"), budget={"run_cpu_seconds": 0.3})
    run.says("paused at")
    site.review("run.halted")
    run.result()

    usage = site.entries("usage.recorded")
    assert sum(item["cpu_seconds"] for item in usage) >= 0.3
    assert max(item.get("memory_bytes", 0) for item in usage) > 80_000_000
    assert {item["purpose"] for item in usage} == {"work"}
    assert site.directives("pause")[0]["trigger"] == "budget"


def test_a_failing_command_is_not_run_again_unasked(site):
    result = site.run(sh(f"{PID}; echo partial > a; echo MemoryError >&2; exit 3"), code=1)
    assert len(site.pids()) == 1
    assert "exit status 3, out_of_memory" in result.err
    assert site.entries("run.finished")[0]["outcome"] == "failed"
    assert site.entries("action.done")[-1]["exit_code"] == 3
    assert site.files_at("c1") == {"a"}


def test_resubmission_stops_at_the_cap(site):
    script = f"{PID}; echo No space left on device; exit 1"
    site.run(sh(script), "--resubmit", code=1, budget={"run_resubmissions": 2})
    assert len(site.pids()) == 3
    assert [crash["kind"] for crash in site.entries("job.crashed")] == ["disk_full"] * 3
    assert [item["purpose"] for item in site.entries("usage.recorded")][-1] == "rework"
    assert site.entries("run.finished")[0]["outcome"] == "halted"


def test_a_fix_is_run_before_resubmitting_and_its_change_recorded(site):
    fix = 'grep -q input "$TALLYSTICK_CRASH_LOG" && echo $TALLYSTICK_CRASH_KIND > input'
    site.run(["cat", "input"], supervisor={"resubmit": True, "fix": fix})
    assert site.read("input") == "missing_file"
    [fixed] = [done for done in site.entries("action.done") if done["tool"] == "fix"]
    assert (fixed["paths"], fixed["lines"], fixed["exit_code"]) == (["input"], 1, 0)


def test_shadow_mode_enforces_nothing(site):
    tables = {"gate": {"shadow": True}, "suites": {"tests": {"command": "false"}}}
    assert "unchecked" in site.run(["true"], **tables).err


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (JobExit(-signal.SIGSEGV), "segfault"),
        (JobExit(-signal.SIGKILL), "killed"),
        (JobExit(1, "torch.OutOfMemoryError: CUDA out of memory."), "out_of_memory"),
        (JobExit(1, "*** JOB 7 CANCELLED DUE TO TIME LIMIT ***"), "time_limit"),
        (JobExit(1, "last words", state="node_fail"), "node_failure"),
        (JobExit(1, "connection refused, retrying\nloss is NaN\n"), "numerical"),
        (JobExit(127, "sh: 1: mpirun: not found"), "missing_dependency"),
        (JobExit(1, "Traceback:\n  x()\nKeyError: 'banana'"), "exception"),
        (JobExit(1, "financial report\n"), "unknown"),
    ],
)
def test_causes(ending, kind):
    assert read_cause(ending).kind == kind


def test_tier_2_stops_when_the_tagged_code_changes(site):
    site.commit({"model.py": "1"})
    site.git("tag", "v1")
    tiers = {"enabled": True, "start": 2}
    script = f"{PID}; mkdir results; echo 1 > results/a; echo 2 > model.py; exec sleep 600"

    result = site.run(sh(script), "--git-tag", "v1", code=1, tiers=tiers)
    assert "writes model.py" in result.err and not alive(*site.pids())

    again = ["run", "--git-tag=v1", "--tag=team=a", "--", *sh(f"{PID}; echo 2 > results/a")]
    assert "writes model.py" in site.cli(*again, code=1).err
    assert len(site.pids()) == 1
    site.git("checkout", "model.py")
    site.cli(*again)
    tags = site.cli.sql("SELECT tags FROM runs WHERE delivered")
    assert tags == [{"tags": ["team=a", "git_tag=v1"]}]


def test_the_streams_are_the_users(site):
    script = "cat; echo oops >&2; head -c 300000 /dev/zero; cat /dev/fd/$0"
    extra, inlet = os.pipe()
    os.write(inlet, b"!")
    os.close(inlet)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = site.cli.spawn(*site.words([*sh(script), extra]), pass_fds=[extra], **pipes)
    out, err = process.communicate(b"in\xff")
    os.close(extra)
    assert (process.returncode, out) == (0, b"in\xff" + bytes(300000) + b"!")
    assert b"\noops\n" in err


def test_a_terminal_stays_a_terminal_and_ctrl_c_ends_the_run(site):
    screen, terminal = os.openpty()
    script = f"test -t 0 -a -t 1 -a -t 2 && read word && echo $word > a; {PID}; exec sleep 600"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    # A test runner in the background hands down an ignored SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = site.cli.spawn(*site.words(sh(script)), start_new_session=True, **streams)
    signal.signal(signal.SIGINT, earlier)
    os.write(screen, b"typed\n")
    [pid] = site.pids()

    os.killpg(process.pid, signal.SIGINT)

    assert process.wait() == 130 and not alive(pid)
    assert site.git("show", f"{site.entries('checkpoint.taken')[-1]['ref']}:a") == "typed"
    assert site.entries("run.finished")[0]["outcome"] == "halted"
    os.close(screen)
    os.close(terminal)


def test_a_killed_supervisor_picks_up_the_same_job(site, capfd):
    note = """echo '{"type": "value.observed", "name": "n", "value": 1}' >> "$TALLYSTICK_EVENTS" """
    command = sh(f"{note}; {PID}; {WAIT}; echo after; echo 1 > a")
    words = site.words(command, supervisor={"reattach_minutes": 10})
    first = site.cli.spawn(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    [pid] = site.pids()
    eventually(lambda: site.entries("value.observed"))
    first.kill()
    first.communicate()
    # A shell cannot stop while a child that it has just forked is stopped.
    eventually(lambda: frozen(pid) or psutil.Process(pid).status() == psutil.STATUS_DISK_SLEEP)
    site.release()

    assert "picking up run r" in site.cli(*words).err

    assert site.pids() == [pid] and capfd.readouterr().out == "after\n"
    assert site.files_at("delivered") == {"a"}
    assert len(site.entries("value.observed")) == 1
    assert site.leftovers() == 0


def test_a_killed_supervisor_leaves_no_orphan(site):
    """A job that was not to wait at all is in the test of a supervisor killed during the forks."""
    script = f'{PID}; [ "$TALLYSTICK_ATTEMPT" = 2 ] || exec sleep 600'
    words = site.words(sh(script), supervisor={"reattach_minutes": 0.002})
    first = site.cli.spawn(*words)
    [pid] = site.pids()
    shim = psutil.Process(pid).ppid()
    eventually(lambda: '"attempts":1' in site.read(".git/tallystick/runs/r/run.json"))
    first.kill()
    first.wait()
    eventually(lambda: not alive(pid) and not alive(shim))

    assert "starts again" in site.cli(*words).err


def test_a_damaged_record_of_an_earlier_run_is_named(site):
    site.write({".git/tallystick/runs/old/run.json": "{"})
    assert "old/run.json is damaged" in site.run(["true"], code=1).err


def test_sigterm_ends_the_job_and_the_run_can_be_taken_up_on_its_first_base(site):
    site.commit({"a": "0"})
    command = sh(f'{PID}; echo $TALLYSTICK_ATTEMPT > a; [ "$(cat a)" = 2 ] || exec sleep 600')
    first = site.start(command)
    eventually(lambda: site.read("a") == "1")
    first.options.interruption.signal = signal.SIGTERM
    assert first.result().outcome == "interrupted" and not alive(*site.pids())

    assert site.start(command).result().outcome == "delivered"
    assert site.git("show", "refs/tallystick/r/c0:a") == "0"
    assert [end["outcome"] for end in site.entries("run.finished")] == ["failed", "delivered"]


def test_a_job_whose_shim_is_killed_leaves_no_orphan(site):
    run = site.start(sh(f"{PID}; exec sleep 600"))
    [pid] = site.pids()
    psutil.Process(pid).parent().kill()
    assert run.result().outcome == "failed"
    eventually(lambda: not alive(pid))
