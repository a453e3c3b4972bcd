import pytest

from tests.kafka.support import on_kafka
from tests.support import Cli, shared

RUNS = """
SELECT run, agent, outcome, tool_calls, model_calls, input_tokens, output_tokens,
    cache_read_tokens, cache_write_tokens, usd, risk, peak_band
FROM runs ORDER BY run
"""
BAND_CHANGES = "SELECT run, seq, from_band, to_band, reason, cause FROM band_changes ORDER BY seq"


@on_kafka
@pytest.mark.timeout(900)
def test_swe_bench_runs_give_the_same_totals_risks_and_band_changes(kafka_url, tmp_path):
    archive = shared("traces/swebench-verified-mini/runs.tar.xz")
    folder, kafka = Cli(tmp_path / "ledger"), Cli(kafka_url)
    for cli in (folder, kafka):
        cli("import", archive)
    runs = kafka.sql(RUNS)
    assert len(runs) == 329
    assert sum(run["tool_calls"] for run in runs) == 12_658
    assert runs == folder.sql(RUNS)
    changes = kafka.sql(BAND_CHANGES)
    assert changes
    assert changes == folder.sql(BAND_CHANGES)
    kafka("verify")
