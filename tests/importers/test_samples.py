"""Public logs, against totals that were counted apart from this code."""

import csv
from collections import Counter

import pytest

from tallystick.importers.collect import read_runs
from tallystick.importers.summary import Summary
from tests.importers.logs import TOTALS
from tests.support import Cli, shared

# Tool calls, model calls, uncached input, output, cache reads, cache writes.
SAMPLES = {
    "claude-code/sample_main*": (10, 12, 132, 1480, 223265, 8467),
    "claude-code/sample_agent*": (0, 1, 728, 152, 0, 0),
    "claude-code/4c2d*": (6, 7, 33, 806, 214627, 37172),
    "claude-code/agent-*": (0, 1, 16878, 237, None, None),
    "codex/*13-19-38*": (1, 1, 31013, 431, 3456, None),
    "codex/*20-34-25*": (5, 6, 59525, 1123, 238848, None),
    "codex/*12-54-34*": (372, 286, 2188981, 133999, 31621504, None),
    "otlp-genai/tempo*": (1, 2, 4648, 129, 0, None),
    "otlp-openinference/rag*": (0, 1, 629, 19, 0, None),
    "otlp-openinference/smol*": (0, 6, 12448, 7122, 5504, None),
    "atif/openhands*": (2, 2, 220, 80, None, None),
    "atif/trajectory.json": (0, 3, 2252, 160, 0, None),
    "atif/trajectory.cont-1.json": (0, 4, 4250, 530, 0, None),
    "inspect/*browser.json": (4, 5, 6147, 281, 9088, None),
    "inspect/log_streaming.eval": (0, 4, 252, 6, None, None),
    "inspect/log_message_deduplication.eval": (5, 6, None, None, None, None),
    "inspect/log_read_sample.json": (0, 1, 66, 3, None, None),
    "openhands/basic*": (4, 4, 22, 2024, 11793, 5482),
    "openhands/wrong*": (4, 4, 22, 358, 10879, 3927),
    "openhands/events.jsonl": (2, 4, 39265, 1347, 68193, 0),
    "swe-agent/pydicom*": (12, 12, 122612, 1369, None, None),
    "swe-agent/marshmallow*": (11, 11, 0, 0, None, None),
    "mini-swe-agent/sqlfluff*": (41, 41, 10730, 5196, 322176, None),
    "mini-swe-agent/django*": (17, 17, 27406, 2317, 33662, None),
}
COLUMNS = ("tools", "calls", "input", "output", "cache_read", "cache_write")

# In one process, so that the samples are imported once.
together = pytest.mark.xdist_group("samples")


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """Each sample alone in a fleet."""
    cli = Cli(tmp_path_factory.mktemp("samples") / "ledger")
    for pattern in SAMPLES:
        cli("import", shared("formats") / pattern, "--fleet", pattern)
    query = TOTALS.replace("select", "select fleet, sum(usd) as usd,") + " group by fleet"
    return {row["fleet"]: row for row in cli.sql(query)}


@together
@pytest.mark.parametrize("pattern", SAMPLES)
def test_a_sample_has_its_totals(imported, pattern):
    assert tuple(imported[pattern][column] for column in COLUMNS) == SAMPLES[pattern]


@together
def test_recorded_costs_are_kept(imported):
    assert imported["swe-agent/pydicom*"]["usd"] == pytest.approx(1.26719)
    assert imported["mini-swe-agent/sqlfluff*"]["usd"] == pytest.approx(0.014207648)
    assert imported["mini-swe-agent/django*"]["usd"] == pytest.approx(0.0893484)


def test_all_samples_together_add_up_once(cli):
    first = cli("import", shared("formats"))
    assert "24 files" in first.out
    assert "README.md: not a log" in first.err
    [totals] = cli.sql(TOTALS)
    for index, column in enumerate(COLUMNS):
        assert totals[column] == sum(row[index] or 0 for row in SAMPLES.values())
    # Four epochs in one file, and one ATIF run in two.
    assert totals["runs"] == 24 + 3 - 1
    before = cli.sql("select count(*) from entries")
    cli("import", shared("formats"))
    assert cli.sql("select count(*) from entries") == before


def test_the_swe_bench_runs_end_to_end(cli):
    folder = shared("traces/swebench-verified-mini")
    cli("import", folder / "runs.tar.xz", "--fleet", "swe")
    cli("verdicts", folder / "labels.csv", "--run-column", "run_file", "--wrong-column", "bad")
    [totals] = cli.sql(TOTALS.replace("select", "select round(sum(usd), 2) as usd,"))
    assert totals == {
        "usd": 146.83,
        "runs": 329,
        "tools": 12_658,
        "calls": 13_089,
        "input": 210_193_075 - 175_022_085,
        "output": 3_483_264,
        "cache_read": 175_022_085,
        "cache_write": None,
    }
    for view in ("runs", "spend"):
        models = cli.sql(f"select distinct model from {view}")
        assert models == [{"model": "google/gemini-3-pro-preview"}]
    [errors] = cli.sql("select delivered, found, estimate, low, high from silent_errors")
    assert list(errors.values()) == [329, 82, 82, 82, 82]

    ranking = cli("evaluate", "--format", "json").json()
    assert ranking["auroc"]["end"]["steps"]["value"] == pytest.approx(0.62, abs=0.005)
    assert ranking["auroc"]["end"]["gain"]["low"] > 0.03
    assert ranking["lead_time"]["right_flagged"]["risk"]["value"] < 0.1


def test_chats_on_the_same_tasks_stay_apart():
    runs = read_runs(shared("traces/tau2-airline-models/runs.tar.xz"))
    assert len({events[0]["run"] for events in runs}) == 334


# Tool calls, model calls, input, output, US dollars, and whether those are incomplete.
COUNTING = {
    "claude-advisor.jsonl": (0, 2, 102_000, 5_000, 0.621, False),
    "claude-progress.jsonl": (2, 3, 8_000, 300, 0.0285, False),
    "codex-compaction.jsonl": (0, 3, 206_000, 4_500, 0.5825, False),
    "chat-gemini-thinking.json": (0, 1, 1_000, 8_500, 0.02155, False),
    "claude-fast.jsonl": (0, 1, 10_000, 2_000, None, True),
    "otlp-operation-cost.json": (0, 1, 1_000, 500, 0.42, False),
    "otlp-false-incomplete.json": (0, 1, 700, 70, 0.00245, False),
    "otlp-twin-spans.json": (0, 1, 700, 70, 0.00245, False),
    "claude-two-copies": (0, 1, 10_000, 100, 0.0315, False),
}


def test_logs_that_are_easy_to_miscount_have_their_totals(cli):
    for name in COUNTING:
        cli("import", shared("field/counting") / name, "--fleet", name)
    rows = cli.sql("""
        select fleet, sum(tool_calls), sum(model_calls), sum(input_tokens), sum(output_tokens),
            round(sum(usd), 9), bool_or(usd_incomplete)
        from runs group by fleet
    """)
    assert {row.pop("fleet"): tuple(row.values()) for row in rows} == COUNTING


@pytest.mark.parametrize(
    ("name", "runs", "calls"),
    [
        ("terminal-bench-2.1-mini", 345, 17_770),
        ("terminal-bench-2.0-tmax", 690, 15_173),
        ("agentdojo", 906, 3_913),
    ],
)
def test_a_trace_set_has_its_runs_calls_and_endings(name, runs, calls):
    archive = shared(f"traces/{name}/runs.tar.xz")
    ids, keys, delivered = set(), set(), {}
    for events in read_runs(archive):
        ids.add(events[0]["run"])
        keys |= {event["key"] for event in events if event["type"] == "action.done"}
        source = events[0]["source"].removeprefix(f"{archive}/")
        delivered[source] = events[-1].get("outcome") == "delivered"
    assert (len(ids), len(keys)) == (runs, calls)
    with shared(f"traces/{name}/labels.csv").open() as labels:
        assert delivered == {r["run_file"]: r["finished"] == "1" for r in csv.DictReader(labels)}


def test_the_summary_tells_a_model_with_no_price_from_one_that_is_priced_in_part():
    summary = Summary(print, estimated=Counter(["known"]), unpriced=Counter(["known", "new"]))
    assert "No price   for new, some use of known: that cost is unknown" in summary.lines()[-1]
