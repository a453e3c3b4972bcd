import random
import subprocess

import pytest

from tallystick.governor.policy.globs import PathPatterns

FOLDERS = ["", "src/", "api/", "src/api/", "api/src/", "api/api/", "src/api/v1/"]
FILES = [folder + name for folder in FOLDERS for name in ["a.c", "b.h", "a.py", "v2", "#x", "!y"]]
PIECES = ["src", "api", "v1", "v2", "*", "**", "*.[ch]", "a.*", "?.py", "[!a].*", "v[0-9]"]
PIECES += ["\\#x", "\\!y", "#x", "a.c "]


def pattern(rng):
    body = "/".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3])))
    return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + body + rng.choice(["", "", "/"])


def test_patterns_mean_what_they_mean_to_git(tmp_path):
    rng = random.Random(0)
    cases = [[pattern(rng) for _ in range(rng.randint(1, 5))] for _ in range(400)]
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for number, patterns in enumerate(cases):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / ".gitignore").write_text("\n".join(patterns) + "\n")
    asked = "\0".join(f"{number}/{path}" for number in range(len(cases)) for path in FILES)
    command = ["git", "-c", "core.excludesFile=", "check-ignore", "--no-index", "--stdin", "-z"]
    answer = subprocess.run(command, cwd=tmp_path, input=asked, capture_output=True, text=True)
    ignored = set(answer.stdout.split("\0"))
    assert len(ignored) > 1000
    for number, patterns in enumerate(cases):
        ours = set(filter(PathPatterns(patterns).matches, FILES))
        assert ours == {path for path in FILES if f"{number}/{path}" in ignored}, patterns


@pytest.mark.parametrize(
    ("patterns", "path", "expected"),
    [
        (["*.[ch]"], "a.c", True),
        (["api/**", "!api/notes.md"], "api/notes.md", False),
        (["api/**", "!api/notes.md"], "/home/ann/app/api/notes.md", False),
        (["api/**", "!api/notes.md"], "/home/ann/app/api/v1.py", True),
        (["./api/*.py"], "src/../api/a.py", True),
        (["api/*.py"], "api\\a.py", True),
        (["build/"], "build/", True),
        (["[z-a]", "a\\", "b"], "b", True),
    ],
)
def test_paths_as_agents_report_them(patterns, path, expected):
    assert PathPatterns(patterns).matches(path) is expected
