"""A call is shown as its command or its diff, and no argument is lost."""

import pytest

from tallystick.render.calls import read_call

PATCH = "*** Begin Patch\n*** Delete File: a.py\n*** End Patch"
CALLS = [
    (
        {"command": "ls\npwd", "timeout": 5},
        [("command", "", "ls\npwd"), ("value", "timeout", "5")],
    ),
    ({"cmd": ["bash", "-lc", "ls -l"]}, [("command", "", "ls -l")]),
    (
        {"file_path": "a.py", "old_string": "x\n", "new_string": "y\n", "replace_all": True},
        [("diff", "", "--- a/a.py\n+++ b/a.py\n@@\n-x\n+y\n"), ("value", "replace_all", "true")],
    ),
    (
        {"command": "view", "path": "a.py"},
        [("value", "command", "view"), ("value", "path", "a.py")],
    ),
    ({"old": "x", "new": "y"}, [("diff", "", "--- a/a.py\n+++ b/a.py\n@@\n-x\n+y\n")]),
    ({"input": PATCH}, [("diff", "", PATCH)]),
    ({"to": {"id": 2**63}, "cc": None}, [("value", "to id", str(2**63)), ("value", "cc", "null")]),
    ({"query": "a\nb"}, [("code", "query", "a\nb")]),
    ([1], [("code", "", "[\n  1\n]")]),
]


@pytest.mark.parametrize(("args", "parts"), CALLS)
def test_a_call_in_parts(args, parts):
    assert [*read_call(args, ["a.py"])] == parts


def test_text_sent_beside_a_path_is_no_diff_unless_the_call_writes():
    assert {part.kind for part in read_call({"file": "a", "text": "hi"}, [])} == {
        "value",
        "prose",
    }
