import shutil

import pytest

from tests.support import Cli, event

MARKUP = "<script>document.title='pwned'</script>\x1b[2J"


@pytest.fixture
def night(cli, recorded_night):
    """A copy that a test may change."""
    shutil.copytree(recorded_night.ledger, cli.ledger)
    return cli


@pytest.fixture(scope="session")
def recorded_night(tmp_path_factory):
    """A run that was sound until 02:00, broke its contract, and was delivered all the same."""
    cli = Cli(tmp_path_factory.mktemp("night") / "ledger")

    def at(minute, kind, run="r", **fields):
        return event(kind, run, at=f"2026-03-01T02:{minute:02}:00Z", **fields)

    push = {"action": "push", "tool": "deploy", "args": {"to": "production"}}
    cli.append(
        [
            at(0, "run.started", agent="refactorer", task=f"Tidy up {MARKUP}"),
            at(1, "action.done", tool="edit", paths=["src/sound.py"], usd=0.25),
            at(2, "checkpoint.taken", checkpoint="sound", ref="a" * 40),
            at(3, "check.done", suite="golden", passed=True),
            at(4, "action.proposed", **push),
            at(
                5,
                "review.decided",
                action="push",
                decision="edit",
                reviewer="on-call",
                minutes=2,
                args={"to": "staging"},
                id="review",
            ),
            at(6, "action.proposed", **push | {"args": {"to": "staging"}}),
            at(
                7,
                "action.done",
                id="slip",
                tool="edit",
                args={"new": MARKUP},
                paths=["src/slip.py"],
                usd=0.5,
            ),
            at(8, "checkpoint.taken", checkpoint="slipped"),
            at(9, "check.done", suite="tests", passed=True),
            at(10, "check.done", id="alarm", suite="golden", passed=False),
            at(11, "run.forked", "r/fork-1", parent="r", checkpoint="sound"),
            at(12, "action.done", "r/fork-1", tool="edit", paths=["src/again.py"], usd=1),
            at(13, "run.started", "child", parent="r"),
            at(14, "run.started", "grandchild", parent="child"),
            at(15, "action.done", "grandchild", tool="edit", paths=["src/downstream.py"]),
            at(16, "action.done", "stranger", tool="edit", paths=["src/unrelated.py"], usd=9),
            at(17, "run.finished", outcome="delivered"),
        ]
    )
    cli.sql("SELECT 1")  # Its copies then start with the files that queries read.
    return cli
