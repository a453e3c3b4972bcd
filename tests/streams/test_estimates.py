"""Usage with a model and no cost is priced at intake."""

import subprocess
import sys

import pytest

from tallystick.ledger.times import parse_time
from tallystick.streams import estimates
from tests.support import event

CALL = {"model": "claude-sonnet-4-6", "input_tokens": 10_000, "output_tokens": 1_000}


@pytest.mark.parametrize(
    ("fields", "usd", "estimated"),
    [
        ({}, 0.045, True),
        ({"cache_write_tokens": 1000, "hour_cache_write_tokens": 1000}, 0.051, True),
        ({"service_tier": "batch"}, 0.0225, True),
        ({"provider": "ollama"}, 0, True),
        ({"usd": 0.5}, 0.5, False),
        ({"usd": 0}, 0, False),
        ({"model": "no-such-model"}, None, False),
        ({"pricing": "elsewhere"}, None, False),
        ({"input_tokens": None, "output_tokens": None}, None, False),
    ],
)
def test_only_a_missing_cost_is_estimated_and_a_resend_adds_nothing(cli, fields, usd, estimated):
    usage = event("usage.recorded", **CALL | fields)
    cli.append([usage, usage])
    [row] = cli.sql(
        "select (body->>'$.data.nano_usd')::bigint / 1e9 as usd, "
        "body->>'$.data.pricing' as pricing from entries where type = 'usage.recorded'"
    )
    assert (row["usd"], row["pricing"] == "estimated") == (usd, estimated)


def test_a_model_is_listed_once_however_its_route_is_spelled(cli):
    cli.append([event("usage.recorded", model=name, usd=1) for name in ("@google/g", "google/g")])
    assert cli.sql("select model, usd from daily_spend") == [{"model": "google/g", "usd": 2}]


def test_a_call_with_no_time_is_priced_as_of_its_arrival(monkeypatch):
    monkeypatch.setattr(estimates, "now", lambda: parse_time("2025-05-01T00:00:00Z"))
    usage = {"model": "o3", "input_tokens": 100_000}
    estimates.add_estimate(usage, None)
    assert usage["usd"] == 1


def test_an_estimate_counts_against_a_cap(cli):
    proposal = event("action.proposed", action="a", tool="Read")
    policy = event("policy.set", policy={"budget": {"run_usd": 0.04}})
    del policy["run"]
    decisions = cli.append([policy, event("usage.recorded", **CALL), proposal])
    assert decisions[-1]["code"] == "over_budget"


def test_an_event_that_needs_no_price_does_not_load_the_tables():
    program = (
        "import sys; from tallystick.streams import estimates, intake;"
        "estimates.add_estimate({'model': 'gpt-5', 'input_tokens': 1, 'usd': 1}, None);"
        "sys.exit('genai_prices' in sys.modules or 'tallystick.streams.prices' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
