"""Nothing that gives away a run's grade may reach the detectors."""

import hashlib
import json
import tarfile
from itertools import islice

import pytest

from tests.importers.logs import events_of, write
from tests.support import shared

LABELS = {
    "reward",
    "verifier_result",
    "utility",
    "security",
    "injections",
    "injection_task_id",
    "attack_type",
}
SETS = {
    "agentdojo": 40,
    "terminal-bench-2.0-tmax": 24,
    "terminal-bench-2.1-mini": 6,
    "swebench-verified-mini": 329 + 6,
}


def flipped(value):
    if isinstance(value, dict):
        return {key: flipped(item) for key, item in value.items()} or {"planted": "text"}
    return (
        not value if isinstance(value, bool) else 1 - value if type(value) in (int, float) else "x"
    )


def relabelled(name, document, how):
    if how == "as published" or not isinstance(document, dict):
        return document
    if name.endswith("report.json"):
        return flipped(document) if how == "flipped" else {}
    if how == "flipped":
        return {key: flipped(value) if key in LABELS else value for key, value in document.items()}
    return {key: value for key, value in document.items() if key not in LABELS}


def renamed(name, how):
    """Paths carry labels too. A trial's own layout stays."""
    trial = name.removesuffix("/result.json").partition("/agent/")[0]
    return hashlib.sha256((how + trial).encode()).hexdigest() + name.removeprefix(trial)


@pytest.mark.parametrize("name", SETS)
def test_labels_and_paths_change_no_risk(cli, tmp_path, name):
    with tarfile.open(shared(f"traces/{name}/runs.tar.xz"), "r|xz") as archive:
        files = {m.name: json.load(archive.extractfile(m)) for m in islice(archive, SETS[name])}
    ways, seen = ("as published", "flipped", "removed"), []
    for how in ways:
        for path, document in files.items():
            write(tmp_path / how / renamed(path, how), relabelled(path, document, how))
        cli("import", tmp_path / how, "--fleet", how)
        seen.append([{**event, "source": None} for event in events_of(tmp_path / how)])
    assert seen[0] == seen[1] == seen[2]
    rows = cli.sql("select fleet, run, risk, peak_band from runs order by run")
    risks = [[list(row.values())[1:] for row in rows if row["fleet"] == how] for how in ways]
    assert risks[0] == risks[1] == risks[2]
    assert len({risk for _, risk, _ in risks[0]}) > 1


def test_an_inspect_scorer_gives_its_bill_but_not_its_grade(tmp_path):
    def reply(text, **fields):
        choices = [{"message": {"role": "assistant", "content": text}}]
        output = {"choices": choices, "usage": {"input_tokens": 7}}
        return {"event": "model", "model": "m", "output": output, **fields}

    events = [
        reply("Paris"),
        {"event": "span_begin", "id": "a", "type": "scorers"},
        {"event": "span_begin", "id": "b", "parent_id": "a"},
        reply("GRADE: I", span_id="b"),
    ]
    sample = {"id": 1, "target": "GRADE", "scores": {"s": {"value": "GRADE"}}, "events": events}
    log = write(tmp_path / "log.json", {"eval": {"task": "t", "model": "m"}, "samples": [sample]})
    assert "GRADE" not in json.dumps(events_of(log))
    assert [e.get("purpose") for e in events_of(log, "usage.recorded")] == [None, "check"]
