"""Slips that would cost a user their policy."""

import subprocess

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


def test_policy_set_names_the_safeguards_that_it_drops(cli, tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(
        '[budget]\nrun_usd = 5\nfleet_usd = 50\n[suites.unit]\ncommand = "true"\n'
        '[contract]\nprotected = ["api/**", "db/**"]\n'
    )
    cli("policy", "set", path)
    path.write_text("[budget]\nrun_usd = 6\n")
    assert cli("policy", "set", path).err.splitlines() == [
        f"{path}: drops the fleet's {lost}"
        for lost in ("caps: fleet_usd = 50", "suites: unit", "protected paths: db/**")
    ]
    assert cli("policy", "set", path).err == ""


def test_calibrate_notices_a_policy_that_the_shell_has_emptied(cli, tmp_path):
    path = tmp_path / "policy.toml"
    with path.open("w") as out:
        process = cli.spawn("calibrate", "--policy", path, stdout=out, stderr=subprocess.PIPE)
    assert b"redirect to another" in process.communicate()[1]
    assert process.returncode == 2
