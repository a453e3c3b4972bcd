import tarfile
from itertools import islice
from pathlib import Path

import pytest

from tests.kafka.support import on_kafka
from tests.support import Cli, shared

RUNS = """
SELECT run, agent, outcome, tool_calls, model_calls, input_tokens, output_tokens,
    cache_read_tokens, cache_write_tokens, usd, risk, peak_band
FROM runs ORDER BY run
"""
BAND_CHANGES = "SELECT run, seq, from_band, to_band, reason, cause FROM band_changes ORDER BY seq"


@pytest.fixture
def logs(tmp_path):
    """The first 40 runs. The importers' tests have the totals of the whole set."""
    (folder := tmp_path / "logs").mkdir()
    with tarfile.open(shared("traces/swebench-verified-mini/runs.tar.xz"), "r|xz") as archive:
        for member in islice((m for m in archive if m.name.endswith(".traj.json")), 40):
            (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return folder


@on_kafka
def test_swe_bench_runs_give_the_same_totals_risks_and_band_changes(kafka_url, logs, tmp_path):
    folder, kafka = Cli(tmp_path / "ledger"), Cli(kafka_url)
    for cli in (folder, kafka):
        cli("import", logs)
    runs = kafka.sql(RUNS)
    assert len(runs) == 40
    assert sum(run["tool_calls"] for run in runs) == 1313
    assert runs == folder.sql(RUNS)
    changes = kafka.sql(BAND_CHANGES)
    assert changes
    assert changes == folder.sql(BAND_CHANGES)
    kafka("verify")
