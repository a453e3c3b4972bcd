"""Forks and checks get the project's dependencies, and what they install stays with them."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import tomli_w

from tallystick.supervisor.git import Repository
from tallystick.supervisor.outputs import keep_outputs
from tallystick.supervisor.relocation import Relocation
from tests.supervisor.site import sh
from tests.supervisor.test_git import ONE_FORK, spoils, suite
from tests.support import NO_SURPRISES, eventually, require

TEST = """import unittest, shop
class T(unittest.TestCase):
    def test_rate(self):
        assert shop.RATE == 5 and shop.VERSION == 1
"""


def make_venv(folder):
    """With a script `prefix` that names its interpreter, as every installed script does."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    script(folder, "prefix", "import os, sys; print(os.path.realpath(sys.prefix))")
    return folder


def script(venv, name, code):
    (venv / "bin" / name).write_text(f"#!{venv}/bin/python\n{code}\n")
    (venv / "bin" / name).chmod(0o755)


def lend_pip(venv):
    """The real pip, compiled already, since `ensurepip` takes seconds."""
    lent = venv.parent.parent / "lent"
    lent.mkdir()
    (lent / "pip").symlink_to(Path(find_spec("pip").origin).parent)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "lent.pth").write_text(f"{lent}\n")
    script(venv, "pip", "from pip._internal.cli.main import main; raise SystemExit(main())")


def make_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        info = f"{name}-1.dist-info"
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def activate(venv, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", f"{venv}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")


def run_as_init_wrote(site, command):
    """With one fork, no built-in check, and nobody to wait for. Returns what `init` said."""
    said = site.cli("init").out
    text = site.read("policy.toml").replace('["rollback", "retry"]', '["retry"]')
    text = text.partition("[suites.integrity]")[0]
    text += tomli_w.dumps({"checks": NO_SURPRISES, "supervisor": {"wait_minutes": 0}})
    site.write({"policy.toml": text})
    site.cli("run", "--name", "r", "--trust", "--", *command)
    assert site.entries("forks.resolved")[0]["outcome"] == "adopt"
    return said


def test_what_a_fork_installs_stays_out_of_the_users_environment(site, monkeypatch):
    code = "from shop._version import VERSION\nfrom shop.built import *\nRATE = 5\n"
    site.commit(
        {".gitignore": "_version.py\nbuilt.py\n", "shop/__init__.py": code, "test_shop.py": TEST}
    )
    site.write({"shop/_version.py": "VERSION = 1", "shop/built.py": ""})
    venv = make_venv(site.tree / ".venv")
    (venv / ".gitignore").write_text("*")  # As uv, virtualenv and Python 3.13 write it.
    lend_pip(venv)
    activate(venv, monkeypatch)
    monkeypatch.setenv("UV_NO_CACHE", "1")
    installers = {
        "one": ".venv/bin/pip install --disable-pip-version-check",
        "two": "python -m pip install --disable-pip-version-check",
        "three": "uv pip install --offline",
    }
    for name in installers:
        make_wheel(site.folder, name)
    fork = [f'{words} --no-index "$OUT"/{name}-*.whl' for name, words in installers.items()]
    fork += ["python -c 'import one, two, three'", "echo '# Mended.' >> shop/__init__.py"]
    before = contents(venv)

    run_as_init_wrote(site, spoils("echo RATE = 6 >> shop/__init__.py", " && ".join(fork)))

    assert site.read("shop/__init__.py").endswith("5\n# Mended.")
    assert contents(venv) == before


def test_a_workspaces_packages_import_the_checkpoint_and_npm_installs_apart(site, monkeypatch):
    require(shutil.which("npm"), "npm")
    monkeypatch.setenv("npm_config_cache", str(site.folder / "cache"))
    monkeypatch.setenv("npm_config_update_notifier", "false")
    top = {"workspaces": ["packages/*"]}
    holds = "require('tax') + require('fee') == 7"
    site.commit(
        {
            ".gitignore": "node_modules/\ndist/\n",
            "package.json": json.dumps(top),
            "packages/tax/package.json": '{"name": "tax"}',
            "packages/tax/index.js": "module.exports = 5",
            "packages/fee/package.json": '{"name": "fee", "exports": {".": "./dist/a.js"}}',
            "a.test.js": f"require('node:test')('a', () => require('assert')({holds}))",
            "extra/package.json": '{"name": "extra", "version": "1.0.0"}',
        }
    )
    site.write({"packages/fee/dist/a.js": "module.exports = 2"})
    (modules := site.tree / "node_modules").mkdir()
    (modules / "tax").symlink_to(site.tree / "packages/tax")
    (modules / "fee").symlink_to("../packages/fee")

    fork = "npm install --offline --no-audit ./extra && test -e node_modules/extra"
    said = run_as_init_wrote(site, spoils("echo module.exports = 6 > packages/tax/index.js", fork))

    assert "build output such as packages/fee/dist" in said
    assert "extra" in site.read("package.json")
    assert sorted(path.name for path in modules.iterdir()) == ["fee", "tax"]


@pytest.mark.parametrize(
    "layout", ["not ignored", "partly ignored", "a link", "in an ignored folder", "by another path"]
)
def test_an_environment_is_the_worktrees_own_wherever_it_lies(site, monkeypatch, layout):
    ignored = {"not ignored": "", "partly ignored": "lib/"}.get(layout, ".venv/\n.direnv/")
    site.commit({".gitignore": ignored})
    name = ".direnv/python" if layout == "in an ignored folder" else ".venv"
    venv = site.tree / name
    if layout == "a link":
        venv.symlink_to(venv := site.folder / "elsewhere")
    elif layout == "by another path":
        (site.folder / "alias").symlink_to(site.tree)
        venv = site.folder / "alias" / name
    activate(make_venv(venv), monkeypatch)
    before = contents(venv)
    own = f'"$(pwd -P)/{name}"'
    look = f'[ "$(prefix)" = {own} -a "$({name}/bin/prefix)" = {own} -a "$VIRTUAL_ENV" = {own} ]'

    site.run(["true"], suites=suite(f'{look} && touch "$VIRTUAL_ENV/lib/new"'))

    assert contents(venv) == before
    assert site.files_at("delivered") == {".gitignore"}


def test_adopting_a_fork_brings_no_part_of_its_dependencies_or_build_folders(site):
    site.commit({".gitignore": "lib/"})
    site.write(dict.fromkeys(["env/pyvenv.cfg", "env/lib/a", "target/CACHEDIR.TAG"], ""))
    site.write(dict.fromkeys(["vendor/.gitignore", "target/.gitignore", "out/.gitignore"], "*"))
    site.write(dict.fromkeys(["vendor/a/b", "target/debug/a", "out/a/b"], ""))
    kept = site.folder / "kept"
    keep_outputs(Repository.containing(site.tree), 0, lambda _: True, kept, 10**8)
    assert [path.name for path in kept.iterdir()] == ["out"] and (kept / "out/a/b").exists()


def test_only_a_path_into_the_tree_is_moved(tmp_path):
    root, worktree = tmp_path / "my app", tmp_path / "my app/jobs/a"
    worktree.mkdir(parents=True)
    (root / "tool").touch(mode=0o700)
    relocation = Relocation(root, worktree)
    for form in ("{}", "--in={}/src/", "cd {}; ls", "fix {}, then", "file://{}/a", "a:{}/b:c"):
        assert relocation.argument(form.format(root)) == form.format(worktree)
    for form in ("{}2/a", "src{}", "http:/{}", "{}/../b", "{}/tool -v", "{}/jobs/a/b", "${{A}}{}"):
        assert relocation.argument(form.format(root)) == form.format(root)
    assert relocation.variable("URL", f"http:/{root}") == f"http:/{root}"


def test_node_modules_that_git_does_not_ignore_is_given_and_not_checkpointed(site):
    site.commit({"fixture/node_modules/a": ""})
    site.write({"node_modules/left/index.js": "", "fixture/node_modules/b": "", "vendor/c": ""})
    (site.tree / "node_modules/.cache").mkdir()
    site.run(["true"], suites=suite("rm node_modules/left/index.js"))
    assert site.files_at("c0") == {"fixture/node_modules/a", "fixture/node_modules/b", "vendor/c"}
    assert (site.tree / "node_modules/left/index.js").exists()


def test_staging_an_unignored_environment_neither_checkpoints_it_nor_lets_a_fork_replace_it(site):
    site.commit({"shop/__init__.py": "RATE, VERSION = 5, 1\n", "test_shop.py": TEST})
    venv = make_venv(site.tree / "venv")
    before = contents(venv)
    stage = "git add -A && "
    parent, fork = "echo RATE = 6 >> shop/__init__.py", "echo '# Mended.' >> shop/__init__.py"

    run_as_init_wrote(site, spoils(stage + parent, f"venv/bin/prefix && {stage}{fork}"))

    assert site.read("shop/__init__.py").endswith("1\n# Mended.")
    assert contents(venv) == before
    assert not [path for path in site.files_at("delivered") if path.startswith("venv")]


def test_what_a_job_makes_is_its_work_even_if_it_looks_installed(site):
    site.commit({"tests/a": ""})
    made = {"fixture/node_modules/a", "tests/new/pyvenv.cfg", "tests/new/conftest.py", "tests/b"}
    job = sh(f"mkdir -p fixture/node_modules tests/new && touch {' '.join(made)}")
    # It runs with the job's own protected files, and with those of the base.
    check = "test -e fixture/node_modules/a && test -e tests/b -o ! -e tests/new"
    site.run(job, suites=suite(check), contract={"protected": ["tests/**"]})
    assert site.files_at("delivered") == {"tests/a", *made}


def test_a_variable_leads_to_the_worktree_though_only_the_tree_has_its_path_yet(site):
    site.commit({".gitignore": "tools/"})
    site.write({"results/a": "", "tools/a": ""})
    (worktree := site.folder / "worktree").mkdir()
    relocation = Relocation(site.tree, worktree)
    assert relocation.variable("OUT", f"{site.tree}/results") == f"{worktree}/results"
    assert relocation.variable("TOOLS", f"{site.tree}/tools/a") == f"{site.tree}/tools/a"


def test_links_and_variables_lead_to_the_worktree_unless_the_user_shares_the_path(
    site, monkeypatch
):
    site.commit({"src/a": "", ".gitignore": "vendor/\ntarget/\nshared/\ntools/\n"})
    site.write({"vendor/a": "", "target/a": "", "shared/a": "", "tools/a": "", "../beside/a": ""})
    (site.tree / "vendor/built").symlink_to(site.tree / "target")
    (site.tree / "vendor/beside").symlink_to("../../beside")
    named = {"CARGO_TARGET_DIR": "target", "SOURCE": "src", "REPORT": "report", "TOOLS": "tools"}
    for variable, path in named.items():
        monkeypatch.setenv(variable, str(site.tree / path))
    check = """mkdir -p "$CARGO_TARGET_DIR" && test -e vendor/beside/a -a -e "$TOOLS/a" &&
touch "$CARGO_TARGET_DIR/new" "$SOURCE/new" "$REPORT" vendor/built/new shared/new"""
    site.run(["true"], suites=suite(check), supervisor={"link": ["shared"]})
    assert [*site.tree.glob("*/new"), *site.tree.glob("report")] == [site.tree / "shared/new"]


def test_a_protected_file_that_a_build_left_is_given_unless_the_job_wrote_it(site):
    site.commit({"tests/__init__.py": "", ".gitignore": "*_pb2.py\n*.so\n"})
    site.write({"tests/a_pb2.py": "", "tests/b_pb2.py": "", "shop/fast.so": "1"})
    written = time.time()
    eventually(lambda: int(time.time()) > written)  # A commit's time is in whole seconds.
    check = "[ $(echo tests/*_pb2.py) = tests/a_pb2.py ] && echo 2 >> shop/fast.so"
    job = sh("echo 1 | tee tests/b_pb2.py > tests/c_pb2.py")
    site.run(job, suites=suite(check), contract={"protected": ["tests/**"]})
    assert site.read("shop/fast.so") == "1"


def huge(path):
    """Sparse, and older than any run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(10**9)
    os.utime(path, (0, 0))


def test_a_check_writes_to_copies_of_the_small_ignored_paths_that_variables_name(site, monkeypatch):
    site.commit({".gitignore": "results/\n*.db\nkit/\ndata/\nrun/\nvar/\n"})
    site.write({"var/ledger/log.db": ""})
    site.write({"results/a": "1", "app.db": "1", "kit/bin/a": "", "kit/lib/a": "", "run/a": ""})
    huge(site.tree / "data/set")
    os.mkfifo(site.tree / "run/pipe")
    named = {"RESULTS": "results", "DB": "app.db", "KIT": "kit/bin", "DATA": "data", "RUN": "run"}
    for variable, path in (named | {"STATE": "var"}).items():
        monkeypatch.setenv(variable, str(site.tree / path))
    check = """test -e "$RESULTS/a" -a -e "$KIT/../lib/a" -a -e "$DATA/set" -a -p "$RUN/pipe" &&
test ! -e data -a ! -e var && echo 2 | tee "$RESULTS/a" "$DB" "$KIT/new\""""

    site.run(["true"], suites=suite(check))

    assert [done["passed"] for done in site.entries("check.done")] == [True]
    assert site.read("results/a") == site.read("app.db") == "1"
    assert not (site.tree / "kit/bin/new").exists()


@pytest.mark.parametrize("is_large", [False, True])
def test_a_fork_that_fails_leaves_the_results_that_a_variable_names(site, monkeypatch, is_large):
    site.commit({".gitignore": "results/\ndata/\n"})
    site.write({"results/a": ""})
    huge(site.tree / "data/set")
    if is_large:
        huge(site.tree / "results/old")
    else:
        site.write({"results/old": "1"})
    for variable in ("results", "data"):
        monkeypatch.setenv(variable.upper(), str(site.tree / variable))
    job = sh("""set -e; test -e "$DATA/set"; test -s "$RESULTS/old"
echo "${TALLYSTICK_FORK:-run}" > "$RESULTS/a"
cat "$RESULTS/a" >> "$OUT/wrote"; touch broken""")

    site.run(job, suites=suite("test ! -e broken"), compute=ONE_FORK, code=1)

    assert (site.folder / "wrote").read_text().split() == ["run", "retry"]
    assert site.read("results/a") == "run"


def test_a_fork_reads_all_of_a_named_folder_above_its_results(site, monkeypatch):
    site.commit({".gitignore": "out/\n"})
    huge(site.tree / "out/set")
    monkeypatch.setenv("RESULTS", str(site.tree / "out/results"))
    monkeypatch.setenv("OUT_ALL", str(site.tree / "out"))
    damage = "mkdir out/results; touch out/results/a broken"
    job = spoils(damage, 'test -s "$OUT_ALL/set" && echo 1 > mended')
    site.run(job, suites=suite("test ! -e broken"), compute=ONE_FORK)
    assert site.read("mended") == "1"


@pytest.mark.parametrize(
    "harm",
    [
        "rm -r results/old/*",
        "echo fork | tee results/old/fig results/old/new",
        'cp -r "$RESULTS" scratch && echo fork > scratch/old/fig',
        'echo fork > "$RESULTS/latest/a"',
        'echo fork > "$RESULTS/absolute/a"',
    ],
)
def test_a_fork_that_fails_leaves_the_folders_beside_its_results(site, monkeypatch, harm):
    site.commit({".gitignore": "results/\nscratch/\n"})
    site.write({"results/old/fig": "kept"})
    os.utime(site.tree / "results/old/fig", (0, 0))
    huge(site.tree / "results/old/dump")
    monkeypatch.setenv("RESULTS", str(site.tree / "results"))
    damage = """touch broken; cd results; mkdir r1; echo run > r1/a
ln -s r1 latest; ln -s "$RESULTS/r1" absolute"""
    fork = f"""touch broken; {harm} && find "$RESULTS" -name fig -o -name a | grep -q . &&
touch "$OUT/did" """

    site.run(spoils(damage, fork), suites=suite("test ! -e broken"), compute=ONE_FORK, code=1)

    assert (site.folder / "did").exists()
    assert {path.name for path in (site.tree / "results/old").iterdir()} == {"dump", "fig"}
    assert (site.read("results/old/fig"), site.read("results/r1/a")) == ("kept", "run")


@pytest.mark.parametrize(
    ("variable", "built"), [("OLDPWD", "a"), ("BUILD", "CMakeCache.txt"), ("BUILD", "a.o")]
)
def test_a_variable_brings_no_build_output_into_a_check(site, monkeypatch, variable, built):
    site.commit({".gitignore": "build/"})
    site.write({f"build/{built}": ""})
    monkeypatch.setenv(variable, str(site.tree / "build"))
    site.run(["true"], suites=suite("test ! -e build"))
    assert [done["passed"] for done in site.entries("check.done")] == [True]
