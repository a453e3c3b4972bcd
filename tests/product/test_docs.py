"""Runs the manual. A page's `sh` and `python` blocks run in order in one folder that holds the demo
ledger; `sql` blocks are run on that ledger, and `toml` blocks are loaded as policies."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tallystick.cli.main import COMMANDS
from tallystick.governor.policy.file import parse_policy
from tests.support import ROOT, Cli

pytestmark = pytest.mark.xdist_group("demo")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_the_commands_and_code_run(page, demo_ledger, tmp_path):
    shutil.copytree(demo_ledger, tmp_path / ".tallystick")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in BLOCK.findall(page.read_text()):
        if language == "sql":
            Cli(tmp_path / ".tallystick")("sql", "--", code)
        elif language == "toml":
            parse_policy(code, page.name)
        elif language in RUNNERS:
            done = subprocess.run(
                [*RUNNERS[language], code],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{code}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@every_page
def test_commands_that_cannot_run_here_use_real_flags(page, cli):
    known = {name for group in COMMANDS.values() for name in group}
    for language, code in BLOCK.findall(page.read_text()):
        for line in re.findall(r"^\$ tallystick (.*)", code.replace("\\\n", ""), re.MULTILINE):
            words = shlex.split(re.split(r" -- | [|>#&]", line)[0])
            name = next(word for word in words if word in known)
            following = words[words.index(name) + 1 :][:1]
            usage = cli(name, "--help").out + cli(name, *following, "--help", code=None).out
            for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
                assert flag in usage, f"{language} block: tallystick {line}"


@every_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for target, heading in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles}


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
