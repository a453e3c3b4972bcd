import pytest

from tests.support import event, ndjson


def test_append_says_once_that_a_ledger_or_a_fleet_is_new(cli):
    def said(fleet):
        events = [event("action.done", fleet=fleet, tool="ls") for _ in range(2)]
        return cli("append", stdin=ndjson(events)).err

    default = "; it starts on the default policy\n"
    assert said("night") == f"started a new ledger at {cli.ledger}{default}"
    assert said("night") == ""
    assert said("nihgt") == f"fleet 'nihgt' is new to this ledger, which has 'night'{default}"


def test_policy_set_says_that_a_ledger_or_a_fleet_is_new(cli, tmp_path):
    (tmp_path / "policy.toml").touch()
    words = ["policy", "set", tmp_path / "policy.toml", "--fleet"]
    assert cli(*words, "night").err == f"started a new ledger at {cli.ledger}\n"
    assert cli(*words, "night").err == ""
    assert cli(*words, "nihgt").err == "fleet 'nihgt' is new to this ledger, which has 'night'\n"


@pytest.mark.parametrize("where", ["localhost:8400", "[::1]:8400", "a:9092,b:9092/night"])
def test_an_address_with_no_scheme_is_not_taken_for_a_folder(cli, where, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    assert f"./{where} for a folder" in cli("append", "--ledger", where, code=2).err
    assert not list(here.iterdir())
    cli("append", "--ledger", f"./{where}")
