"""River decides, its results are entries, and no other process needs it to carry on."""

import shutil
import subprocess
import sys

import pytest

from tests.detectors.support import stored
from tests.support import Cli, event, ndjson

COMMAND = "from tallystick.cli.main import main; code = main(sys.argv[1:])"
STATUS = (
    "from pathlib import Path; from tallystick.streams.client.folder import FolderLedger;"
    "code = not FolderLedger(Path(sys.argv[2])).status('default', 'long')"
)


def history():
    """Makes each of River's models report: runs get longer, and then one uses more tokens."""
    for number, steps in enumerate([1] * 25 + [9] * 30):
        yield from (event("action.done", f"r{number}", tool="step") for _ in range(steps))
        yield event("run.finished", f"r{number}", outcome="delivered")
        yield event("verdict.given", f"r{number}", wrong=number % 4 == 0)
    for tokens in [100, 120] * 25 + [20_000] + [400] * 30:
        yield event("usage.recorded", "long", output_tokens=tokens)
    yield event(
        "action.proposed", "long", action="a", tool="send_email", args={"to": "a@b.example"}
    )


EVENTS = list(history())


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("learned") / "ledger")
    cli.append(EVENTS)
    return cli


def decisions(cli):
    kinds = ("detector.reported", "risk.scored", "band.changed", "floor.changed")
    return [(e.type, e.run, e.reason, e.data) for e in stored(cli) if e.type in kinds]


def test_rivers_results_are_entries_and_move_a_band(learned):
    made = decisions(learned)
    reporters = {data["detector"] for kind, _, _, data in made if kind == "detector.reported"}
    assert reporters == {"weights", "agent_drift", "spikes", "token_drift"}
    assert any(kind == "band.changed" and "drifted up" in why for kind, _, why, _ in made)
    learned("replay")


def test_decisions_do_not_depend_on_which_writer_took_which_event(learned, cli):
    for start in range(0, len(EVENTS), 23):
        cli.append(EVENTS[start : start + 23])
        if start % 2:
            shutil.rmtree(cli.ledger / "cache", ignore_errors=True)
    assert decisions(cli) == decisions(learned)


@pytest.mark.parametrize(
    ("code", "words", "cached"),
    [
        (COMMAND, ["append"], True),
        (COMMAND, ["append"], False),
        (COMMAND, ["approve", "long", "a"], False),
        (COMMAND, ["run", "--", "true"], False),
        (STATUS, [], False),
    ],
    ids=["append", "append with no snapshot", "approve", "run", "status"],
)
def test_a_short_command_does_not_import_river(learned, cli, tmp_path, code, words, cached):
    shutil.copytree(learned.ledger, cli.ledger)
    if not cached:
        shutil.rmtree(cli.ledger / "cache")
    (tree := tmp_path / "tree").mkdir()
    subprocess.run(["git", "init", "-q"], cwd=tree, check=True)
    script = f"import sys; {code}; assert 'river' not in sys.modules; sys.exit(code)"
    done = subprocess.run(
        [sys.executable, "-c", script, *cli.words(words)],
        input=ndjson([event("action.done", "long", tool="step", seconds=3)]),
        cwd=tree,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
