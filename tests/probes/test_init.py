"""`init` in real repositories. What it writes is run as a check would run it."""

import json
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from tallystick.governor.policy.file import parse_policy
from tallystick.governor.policy.globs import PathPatterns
from tallystick.probes.discovery import discover
from tallystick.probes.reports import read_junit, read_printed
from tests.support import require


@pytest.fixture
def root(tmp_path, monkeypatch):
    (root := tmp_path / "my repo").mkdir()
    subprocess.run(["git", "init", "-q", root], check=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return root


@pytest.fixture
def init(cli, root):
    def init(contents):
        for path, text in contents.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text if isinstance(text, str) else json.dumps(text))
        said = cli("init").out
        return parse_policy((root / "policy.toml").read_text(), "policy.toml"), said

    return init


def run(policy, folder, name="tests"):
    report = folder.parent / "the report.xml"
    env = os.environ | {"TALLYSTICK_JUNIT": str(report)}
    command = policy.suites[name].command
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    cases = read_junit([report]) if report.exists() else read_printed(done.stdout)
    return done.returncode, [(case.name, case.status) for case in cases]


def protected(policy, *paths):
    return list(filter(PathPatterns(policy.contract.protected).matches, paths))


def test_pytest_tests_the_code_in_its_own_folder(init, root, monkeypatch):
    policy, said = init(
        {
            "pyproject.toml": "",
            "src/shop/__init__.py": "RATE = 5",
            "tests/test_a.py": "import shop\ndef test_a(): assert shop.RATE == 5",
            "tool.rb": "",
        }
    )
    assert run(policy, root) == (0, [("test_a", "passed")])
    copy = shutil.copytree(root, root.with_name("checkpoint"))
    (copy / "src/shop/__init__.py").write_text("RATE = 66")
    monkeypatch.setenv("PYTHONPATH", str(root / "src"))
    assert run(policy, copy) == (1, [("test_a", "failed")])
    guarded = ["tests/data/a.csv", "src/conftest.py", "pytest.ini", "pyproject.toml", "policy.toml"]
    assert protected(policy, *guarded, "src/shop/__init__.py", "api/views.py") == guarded
    assert "Found pytest" in said and "No suite tests this Ruby code: tool.rb." in said
    assert discover(root / "src").python == "python"


def test_the_projects_own_interpreter_runs_unittest_if_it_has_no_pytest(init, root):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    test = "import unittest, shop\nclass T(unittest.TestCase):\n def test_a(self): assert shop.A"
    policy, _ = init(
        {
            ".gitignore": ".venv\n_version.py",
            "back end/setup.py": "",
            "back end/shop/__init__.py": "from shop._version import A",
            "back end/shop/_version.py": "A = 1",
            "back end/tests/test_a.py": test,
        }
    )
    assert "../.venv/bin/python -m unittest" in policy.suites["tests"].command
    assert policy.supervisor.link == []
    assert run(policy, root) == (0, [("test_a", "passed")])


@pytest.mark.parametrize(
    ("program", "contents", "test"),
    [
        (
            "node",
            {
                "package.json": {"scripts": {"test": "node --test", "posttest": "exit 1"}},
                "a.test.js": "require('node:test')('one', () => {})",
            },
            "one",
        ),
        (
            "go",
            {
                "svc/go.mod": "module a",
                "svc/a_test.go": 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}',
            },
            "TestA",
        ),
    ],
)
def test_the_written_command_passes_with_a_report(init, root, program, contents, test):
    require(shutil.which(program), program)
    policy, _ = init(contents)
    assert run(policy, root) == (0, [(test, "passed")])
    assert protected(policy, *contents)[-1] == list(contents)[-1]


def test_a_source_folder_that_is_imported_by_name_hides_no_standard_module(init):
    policy, _ = init({"src/types.py": "", "tests/test_a.py": "import src.types"})
    assert "src" not in policy.suites["tests"].command


def test_make_is_used_where_nothing_else_is_found(init, root):
    policy, said = init({"Makefile": "check:\n\tsh tests/run.sh\n", "tests/run.sh": "exit 1"})
    assert run(policy, root) == (2, [])
    assert "only its exit status counts" in said


def test_each_project_of_a_repository_gets_a_suite(init):
    policy, _ = init(
        {
            "Makefile": "test:\n\tcargo test\n",
            "Cargo.toml": "[workspace]",
            "core/Cargo.toml": "",
            "core/tests/a.rs": "",
            "jvm/pom.xml": "<module>a</module>",
            "jvm/a/pom.xml": "",
            "jvm/a/src/test/java/ATest.java": "",
            "app/build.gradle.kts": "",
            "app/gradlew": "",
            "app/src/test/kotlin/ATest.kt": "",
            "web/package.json": {"scripts": {"test": "tsc && vitest"}},
            "web/src/a.spec.ts": "",
            "web/test/fixtures/package.json": "not JSON",
            "ui/package.json": {"devDependencies": {"jest": "1"}},
            "ui/__tests__/a.js": "",
            "cli/package.json": {"scripts": {"test": "npm run unit", "unit": "mocha"}},
            "site/package.json": {"scripts": {"test": "echo no test specified"}},
        }
    )
    expected = {
        "tests": "cargo test",
        "tests-jvm": "mvn -B test",
        "tests-app": "sh gradlew",
        "tests-web": "--reporter=junit",
        "tests-ui": "jest --ci",
        "tests-cli": "unit -- --reporter xunit",
    }
    assert policy.suites.keys() - {"integrity", "probe"} == expected.keys()
    assert all(words in policy.suites[name].command for name, words in expected.items())
    assert policy.suites["tests-jvm"].junit == "jvm/**/target/surefire-reports/TEST-*.xml"
    guarded = ["core/tests/a.rs", "jvm/a/src/test/b", "web/src/b.spec.ts", "ui/jest.config.js"]
    assert (
        protected(policy, *guarded, "web/src/a.ts", "core/src/lib.rs", "jvm/a/src/main/A")
        == guarded
    )


def test_without_tests_or_a_repository_it_writes_the_starter(init, cli, root, monkeypatch):
    starter = files("tallystick.probes").joinpath("starter.toml").read_text()
    assert "Found no tests" in init({"a.txt": ""})[1]
    assert (root / "policy.toml").read_text() == starter
    monkeypatch.chdir(root.parent)
    assert "Found" not in cli("init").out
    assert (root.parent / "policy.toml").read_text() == starter


def test_a_repository_that_git_refuses_is_named_and_nothing_is_written(cli, root, monkeypatch):
    (root / ".git" / "config").write_text("[core]\nrepositoryformatversion = 99\n")
    (root / "src").mkdir()
    monkeypatch.chdir(root / "src")
    assert "99" in cli("init", code=1).err.rpartition("src:")[2]
    assert not (root / "src" / "policy.toml").exists()


def test_a_broken_manifest_is_named_and_nothing_is_written(cli, root):
    (root / "package.json").write_text('{\n"scripts": }')
    assert "package.json, line 2" in cli("init", code=1).err
    assert not (root / "policy.toml").exists()
