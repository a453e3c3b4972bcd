"""What all commands have in common."""

import pytest

from tallystick.render.evaluation import rounded


def test_help_keeps_its_capitals(cli):
    assert "Print the JSON Schema" in cli("schema", "--help").out


@pytest.mark.parametrize("words", ["report --form json", "audit list --conf"])
def test_an_abbreviated_option_is_refused(cli, words):
    assert "No such option" in cli(*words.split(), code=2).err


def test_an_error_cannot_drive_the_terminal(cli, tmp_path):
    assert "\\x1b[2J" in cli("policy", "check", tmp_path / "\x1b[2J", code=2).err


def test_a_share_is_never_rounded_to_none_or_all():
    shown = [rounded(share, ".0%") for share in (0, 0.003, 0.5, 0.997, 1)]
    assert shown == ["0%", "0.30%", "50%", "99.70%", "100%"]
