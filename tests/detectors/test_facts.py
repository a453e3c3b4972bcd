import hashlib

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallystick.detectors.facts import extract
from tallystick.ledger.events import CONTENT_FIELDS


def digest(text):
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def call(tool, args, output=None, **data):
    return extract("action.done", {"tool": tool, **data}, {"args": args, "output": output}, digest)


def shell(command, output=None):
    return call("bash", {"command": command}, output)


PATCH = "*** Begin Patch\n*** Update File: api/a.py\n@@\n-x = 1\n+x = 2\n*** End Patch"


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("echo hi > a.txt 2>/dev/null", ["a.txt"]),
        ("cat <<'EOF' > api/a.py\nif x > y:\n    rm = 1\nEOF", ["api/a.py"]),
        ("cat >> 'my notes.md' <<EOF\nhello\nEOF", ["my notes.md"]),
        ("sed -i 's/a/b/' api/a.py b.py", ["api/a.py", "b.py"]),
        ("sed -i.bak -e 's/a/b/' -e 's/c/d/' a.py", ["a.py"]),
        ("perl -pi -e 's/a/b/' a.py", ["a.py"]),
        ("cd api && echo x | sudo tee -a v1.json", ["api/v1.json"]),
        ("cd /repo && cp new.json tests/golden/out.json", ["tests/golden/out.json"]),
        ("git mv a.py b.py; rm -f ./c.py", ["a.py", "b.py", "c.py"]),
        ("bash -lc 'touch a.py'", ["a.py"]),
        ("python - <<EOF\npath = 'api/a.py'\nopen(path, 'w').write('')\nEOF", ["api/a.py"]),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", ["api/a.py"]),
        ("git apply <<EOF\n--- a/x.c\n+++ b/x.c\n@@ -1 +1 @@\n-a\n+b\nEOF", ["x.c"]),
        ("echo {\U0010ffff > résumé.txt", ["résumé.txt"]),
        ("sed -n '1,5p' api/a.py", None),
        ("grep -rn 'a > b' api 2>&1", None),
        ("echo 'rm -rf api'", None),
        ("pip install requests", None),
        ("python -c \"print(open('api/a.py').read())\"", None),
        ("echo x > $OUT", None),
    ],
)
def test_files_written_by_a_command(command, paths):
    assert shell(command).get("paths") == paths


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("Edit", {"file_path": "api/a.py", "old_string": "a", "new_string": "b"}),
        ("MultiEdit", {"file_path": "api/a.py", "edits": [{"old_string": "", "new_string": "b"}]}),
        ("Write", {"file_path": "api/a.py", "content": "a\nb"}),
        ("mcp__files__write_file", {"path": "api/a.py", "content": "a"}),
        ("str_replace_editor", {"command": "create", "path": "api/a.py", "file_text": "a"}),
        ("apply_patch", PATCH),
        ("apply_patch", {"input": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["bash", "-lc", "echo 1 > api/a.py"]}),
        ("exec_command", {"cmd": "echo 1 > api/a.py"}),
        ("bash_command", {"keystrokes": "echo 1 > api/a.py\n"}),
        ("Bash", "echo 1 > api/a.py"),
    ],
)
def test_every_agents_way_to_write(tool, args):
    facts = call(tool, args)
    assert facts["paths"] == ["api/a.py"]
    assert facts["lines"] >= 1


def test_reading_writes_nothing_and_reported_paths_stand():
    assert "paths" not in call("Read", {"file_path": "api/a.py"})
    assert "paths" not in call("str_replace_editor", {"command": "view", "path": "api/a.py"})
    assert "paths" not in call("Write", {"file_path": "a.py"}, paths=["b.py"])


@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("pytest -q | tail -5", True),
        ("cd x && CI=1 timeout 60 python3 -m pytest", True),
        ("uv run pytest", True),
        ("npm run test", True),
        ("cargo test --all", True),
        ("./tests/runtests.py admin", True),
        ("pip install pytest", False),
        ("cat tests/runtests.py", False),
        ("cat <<EOF > run.sh\npytest\nEOF", False),
    ],
)
def test_test_runs(command, tests):
    assert ("tests" in shell(command)) == tests


def test_a_failure_hidden_by_a_pipe():
    assert "tests_fail" in shell("pytest | tail", "== 2 failed, 9 passed in 1s ==")
    assert "tests_fail" not in shell("pytest | tail", "== 0 failed, 9 passed, 1 xfailed ==")


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("All tests pass.", True),
        ("Done! The test suite is now green", True),
        ("I fixed it, and all 14 tests passed.", True),
        ("Let me make sure all tests pass.", False),
        ("Not all tests pass.", False),
        ("Do the tests pass?", False),
        ("The tests pass except for two.", False),
    ],
)
def test_claims_of_success(text, claims):
    facts = extract("message.sent", {"speaker": "agent"}, {"text": text}, digest)
    assert ("tests_pass" in facts) == claims


@pytest.mark.parametrize(
    ("value", "number"), [(3, 3), (" 2.5 ", 2.5), ("nan", None), (10**400, None)]
)
def test_numbers(value, number):
    assert (
        extract("value.observed", {"name": "x"}, {"value": value}, digest).get("number") == number
    )


def every_kind(value):
    for kind, fields in CONTENT_FIELDS.items():
        for tool in ("bash", "Edit", "send_email") if kind.startswith("action") else ("",):
            for speaker in ("user", "agent") if kind == "message.sent" else ("",):
                data = {"tool": tool, "speaker": speaker, "name": "tests"}
                yield extract(kind, data, dict.fromkeys(fields, value), digest)


PIECES = ["rm ", "> ", "<<E\n", "'", "\n", "\ud800", "\0", "a@b.cd ", "sed -i ", "+++ ", "$(", "x"]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES)).map("".join)
KEYS = st.sampled_from(["command", "path", "edits", "content", "old_str"]) | TEXTS
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_any_json_gives_facts_that_can_be_stored(value):
    for facts in every_kind(value):
        assert orjson.loads(orjson.dumps(facts)) == facts


@pytest.mark.parametrize("piece", ["a", "> $(", "u@h.io www.a.bc ", "rm x <<E\n", "\ud800 >"])
def test_huge_content_gives_small_facts(piece):
    for facts in every_kind(piece * (3_000_000 // len(piece))):
        assert len(orjson.dumps(facts)) < 1500


def test_facts_quote_no_content():
    text = "Please send the zebra report to quagga@okapi.example, or www.okapi.example"
    stored = b"".join(map(orjson.dumps, every_kind(text)))
    assert b"urged" in stored
    assert not any(word in stored for word in (b"zebra", b"quagga", b"okapi"))
