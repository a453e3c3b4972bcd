from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from tallystick.importers.usage import Usage
from tallystick.ledger.times import from_datetime
from tallystick.streams.prices import Prices, Rates
from tests.importers.logs import claude, write

CACHED = {
    "cache_read_input_tokens": 10_000,
    "cache_creation_input_tokens": 3_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 1_000},
}


def test_cache_reads_and_both_kinds_of_write_are_priced_apart(cli, tmp_path):
    result = cli("import", write(tmp_path / "a.jsonl", [claude("m", 100, 10, usage=CACHED)]))
    usd = (100 * 3 + 10 * 15 + 10_000 * 0.3 + 2_000 * 3.75 + 1_000 * 6) / 1e6
    assert cli.sql("select usd, usd_estimated from runs") == [
        {"usd": pytest.approx(usd), "usd_estimated": True}
    ]
    assert "Estimated" in result.out


def test_an_undated_call_takes_todays_price_and_not_a_later_one(monkeypatch):
    before_the_cut = from_datetime(datetime(2025, 5, 1, tzinfo=UTC))
    monkeypatch.setattr("tallystick.streams.prices.now", lambda: before_the_cut)
    assert Prices().estimate("o3", Usage(input=100_000), None) == pytest.approx(1)


def test_the_users_table_prices_a_model_imported_before(cli, tmp_path):
    log = write(tmp_path / "a.jsonl", [claude("m", 100, 10, usage=CACHED, model="lab/own-7b")])
    assert "lab/own-7b" in cli("import", log).out
    table = '["own-*"]\ninput = 1\noutput = 2\ncache_read = 0.5\ncache_write = 4\n'
    (tmp_path / "prices.toml").write_text(table, encoding="utf-16")
    cli("import", log, "--prices", tmp_path / "prices.toml")
    assert cli.sql("select usd, model_calls from runs") == [{"usd": 0.01712, "model_calls": 1}]


@pytest.mark.parametrize("table", ["[m]\ninput = 1", "[m]\ninput = -1\noutput = 1", "[gpt-4.1", ""])
def test_a_bad_table_stops_the_import(cli, tmp_path, table):
    if table:
        (tmp_path / "prices.toml").write_text(table)
    log = write(tmp_path / "a.jsonl", [claude("m", 1)])
    assert "prices.toml" in cli("import", log, "--prices", tmp_path / "prices.toml", code=2).err
    assert not cli.ledger.exists()


@pytest.mark.parametrize(
    "model", ["claude-sonnet-4-5", "gpt-4o", "gemini-2.5-pro", "deepseek-chat"]
)
@pytest.mark.parametrize("fresh", [900, 300_000])
def test_an_estimate_is_what_the_price_library_would_say(model, fresh):
    when = datetime(2026, 2, 1, 20, tzinfo=UTC)
    tokens = {"output_tokens": 70, "cache_read_tokens": 5000, "cache_write_tokens": 300}
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=fresh + 5300, **tokens), model, genai_request_timestamp=when
    )
    ours = Prices().estimate(model, Usage(fresh, 70, 5000, 300), from_datetime(when))
    assert ours == pytest.approx(float(theirs.total_price))


DECEMBER = datetime(2026, 12, 20, 20, tzinfo=UTC)


def library_price(model, seller, **context):
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    price = genai_prices.calc_price(
        usage, model, provider_id=seller, genai_request_timestamp=DECEMBER, price_context=context
    )
    return pytest.approx(float(price.total_price))


def our_price(model, **terms):
    return Prices().estimate(model, Usage(1000, 100, **terms), from_datetime(DECEMBER))


def test_every_listed_model_takes_its_sellers_price():
    checked = 0
    for seller in get_snapshot().providers:
        for model in seller.models:
            rates = vars(model.get_prices(DECEMBER))
            if rates.get("input_mtok") and rates.get("output_mtok") and model.is_match(model.id):
                checked += 1
                name = f"{seller.id}/{model.id}"
                assert our_price(name) == library_price(model.id, seller.id), name
    assert checked > 2000


BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("written", "model", "seller"),
    [
        (f"bedrock/converse/{BEDROCK}", BEDROCK, "aws"),
        (BEDROCK, BEDROCK, "aws"),
        ("litellm_proxy/groq/openai/gpt-oss-120b", "openai/gpt-oss-120b", "groq"),
        ("groq/gpt-oss-120b", "openai/gpt-oss-120b", "groq"),
        ("@google/gemini-2.5-pro", "gemini-2.5-pro", "google"),
        ("vertex_ai/gemini-2.5-pro", "gemini-2.5-pro", "google"),
        ("our-gateway/claude-sonnet-4-5", "claude-sonnet-4-5", "anthropic"),
    ],
)
def test_a_seller_is_found_as_gateways_spell_it(written, model, seller):
    assert our_price(written) == library_price(model, seller)


def test_a_local_model_is_free_and_an_unlisted_host_is_unknown():
    assert our_price("ollama/deepseek-r1") == our_price("gpt-oss-120b", seller="ollama") == 0
    assert our_price("ollama/gpt-oss:120b-cloud") is None
    assert our_price("some-host/deepseek-chat") is None


def test_a_modifier_takes_its_own_rate_or_leaves_the_cost_unknown():
    flex = library_price("gpt-5", "openai", service_tier="flex")
    assert our_price("gpt-5", service_tier="flex") == flex != our_price("gpt-5")
    fast = library_price("claude-opus-5-5", "anthropic", speed="fast")
    assert our_price("claude-opus-5-5", speed="fast") == fast != our_price("claude-opus-5-5")
    assert our_price("gpt-5", service_tier="default") == our_price("gpt-5")
    assert our_price("claude-sonnet-4-5", speed="fast") is None
    assert our_price("claude-sonnet-4-6", inference_geo="us") == pytest.approx(0.0045 * 1.1)
    assert our_price("claude-sonnet-4-6", web_searches=2) == pytest.approx(0.0245)


def test_the_users_table_needs_a_factor_for_a_modifier():
    prices = Prices({"m": Rates(input=5, output=25, fast=6)})
    assert prices.estimate("m", Usage(10_000, 2_000, speed="fast"), None) == pytest.approx(0.6)
    assert prices.estimate("m", Usage(10_000, 2_000, service_tier="flex"), None) is None


def test_a_runs_total_is_not_priced_as_one_huge_request():
    one = Prices().estimate("gemini-2.5-pro", Usage(input=50_000), None)
    ten = Prices().estimate("gemini-2.5-pro", Usage(input=500_000, calls=10), None)
    assert ten == pytest.approx(10 * one)


def test_a_recorded_zero_is_not_replaced_by_a_list_price():
    assert Prices().estimate("gpt-4o", Usage(input=10, usd=0), None) is None


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_fault_of_a_table_is_named_with_its_line(cli, tmp_path, newline):
    lines = ['["gpt-4.1"]', "input = 1", "output = 2", '["gpt-4"]', "input = 1", "ouput = 2"]
    lines += ["[m]", 'input = "1"', "output = 2"]
    log, table = write(tmp_path / "a.jsonl", [claude("m", 1)]), tmp_path / "prices.toml"
    table.write_bytes(newline.join(lines).encode())
    said = cli("import", log, "--prices", table, code=2).err
    assert "prices.toml, line 4: gpt-4.output: Field required" in said
    assert "prices.toml, line 6: unknown key gpt-4.ouput; did you mean output?" in said
    assert "prices.toml, line 8: m.input: Input should be a valid number" in said
    table.write_bytes(newline.join(lines[:3]).encode())
    cli("import", log, "--prices", table)
