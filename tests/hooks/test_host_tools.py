"""How the gate classes the hosts' own tools."""

import pytest

from tallystick.governor.tools.classifier import Classifier
from tallystick.governor.tools.settings import ToolSettings

classify = Classifier(ToolSettings(builtin=True, reversible=["bash(python *)"])).classify


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("python", True),
        ("python -i app.py", True),
        ("pytest --pdb", True),
        ("cd docs && less a.md", True),
        ("git add -p", True),
        ("python app.py", False),
        ("pytest -q", False),
        ("git log -p", False),
    ],
)
def test_a_terminal_asks_only_for_a_program_that_runs_what_is_typed(command, asks):
    assert classify("Bash", {"command": command}).tool_class != "irreversible"
    at_a_terminal = classify("Bash", {"command": command, "tty": True})
    assert (at_a_terminal.tool_class == "irreversible") is asks


def test_only_codexs_own_send_message_is_harmless():
    assert classify("collaborationsend_message", {}).tool_class == "reversible"
    assert classify("send_message", {}).tool_class == "irreversible"
