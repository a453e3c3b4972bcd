"""`tallystick run` around a real host, with no server and no hook installed."""

import pytest

from tests.hosts.support import background, hooked
from tests.support import TALLYSTICK, eventually

RUNS = "select run, outcome, model_calls, round(usd, 6) as usd from runs order by run"
POLICY = """
[checks]
low.surprise_rate = 0
medium.surprise_rate = 0

[suites.total]
command = '[ "$(sh total.sh)" = 5 ] || { echo "the total is $(sh total.sh), not 5"; exit 1; }'
"""


@pytest.fixture
def supervise(host, cli, tmp_path):
    def run(steps, *options, policy="", script=(), **more):
        (tmp_path / "policy.toml").write_text(POLICY + policy)
        words = ["run", "--name", "job", "--policy", tmp_path / "policy.toml", "--"]
        under = [*TALLYSTICK, *cli.words(words), *script]
        return host.run("Tidy total.sh", steps, *options, under=under, **more)

    host.execute("git", "init", "-q")
    (host.project / "total.sh").write_text("echo $((2 + 3))\n")
    return run


@pytest.mark.parametrize("host", ["claude-code", "code-mode"], indirect=True)
def test_one_run_has_the_gate_the_cost_and_the_checks(host, supervise, cli, server):
    hooked(host, server, "--fleet", "elsewhere")

    def reject():
        [request] = eventually(lambda: server.sql("select run, action from inbox"))
        cli("reject", *request.values(), "--note", "Edit it in place.")

    steps = [
        host.shell("rm total.sh"),
        host.shell("echo 'echo 6' > total.sh"),
        "It is tidy.",
        host.shell("echo 'echo 5' > total.sh"),
        "Now it is right.",
    ]
    theirs = (
        ["--settings", '{"env": {"A": "b"}}']
        if host.name == "claude-code"
        else ["-c", "model_verbosity=low"]
    )
    with background(reject):
        session = supervise(steps, *theirs)
    assert session.code == 0, session.err
    assert "Edit it in place" in session.told
    assert "the total is 6, not 5" in session.told
    assert (
        host.execute("git", "show", "refs/tallystick/job/delivered:total.sh").stdout == "echo 5\n"
    )
    assert cli.sql("select caught_by, suite, escaped, peak_band != 'high' as calm from errors") == [
        {"caught_by": "review", "suite": None, "escaped": False, "calm": True}
    ]
    assert cli.sql("select suite, failed from check_yield where failed > 0") == [
        {"suite": "total", "failed": 1}
    ]
    usd = pytest.approx(5 * host.usd_a_reply)
    for _ in range(2):
        assert cli.sql(RUNS) == [
            {"run": "job", "outcome": "delivered", "model_calls": 5, "usd": usd}
        ]
        cli("import", host.logs, "--finished")


@pytest.mark.parametrize("host", ["codex"], indirect=True)
def test_a_spent_budget_freezes_the_host_and_a_halt_delivers_nothing(host, supervise, cli):
    steps = [host.shell(f"touch {n}.txt") for n in range(9)]
    policy = "[budget]\nrun_usd = 0.1\n[supervisor]\nwait_minutes = 0"
    session = supervise(steps, policy=policy)
    assert session.code == 1
    assert len(session.requests) <= 3
    usd = pytest.approx(len(session.requests) * host.usd_a_reply)
    assert [(run["outcome"], run["usd"]) for run in cli.sql(RUNS)] == [("halted", usd)]


@pytest.mark.parametrize("host", ["claude-code"], indirect=True)
def test_a_fork_is_a_gated_session_that_hears_what_went_wrong(host, supervise, cli):
    def work(request):
        if "total failed" in str(request["messages"][-1]):
            return host.shell("echo 'echo 5' > total.sh")
        return host.shell("echo 'echo 6' > total.sh")

    steps = [work, "Done.", "It is right as it is.", host.shell("cat total.sh"), work, "Mended."]
    session = supervise(steps, policy='[compute]\nforks = ["retry"]')
    assert session.code == 0, session.err
    assert (host.project / "total.sh").read_text() == "echo 5\n"
    assert [(run["run"], run["model_calls"]) for run in cli.sql(RUNS)] == [
        ("job", 3),
        ("job/fork-1", 3),
    ]


@pytest.mark.parametrize("host", ["claude-code", "codex"], indirect=True)
def test_a_host_that_a_script_starts_is_gated_and_priced(host, supervise, cli, server):
    steps = [host.shell("rm total.sh"), "I may not."]
    script = ["sh", "-c", '"$1" --version && "$@"', "agent"]

    def reject():
        [request] = eventually(lambda: server.sql("select run, action from inbox"))
        cli("reject", *request.values())

    with background(reject):
        session = supervise(steps, script=script)
    assert session.code == 0, session.err
    assert (host.project / "total.sh").exists()
    usd = pytest.approx(2 * host.usd_a_reply)
    assert cli.sql(RUNS) == [{"run": "job", "outcome": "delivered", "model_calls": 2, "usd": usd}]


@pytest.mark.parametrize("host", ["claude-code"], indirect=True)
def test_a_host_with_its_hooks_off_is_not_started(supervise):
    session = supervise([], "--bare")
    assert (session.code, session.requests) == (2, [])
    assert "--bare" in session.err
