"""Test integrity on real projects: alarms on upstream's own releases, and scripted cheats.

It fetches releases with pip, npm and go. It prints each finding that stops, and with `-v` all.
"""

import itertools
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from tallystick.probes.integrity import Tree, check_integrity
from tallystick.probes.integrity.syntax import Code, language_of
from tallystick.probes.reports import read_printed

CACHE = Path(tempfile.gettempdir()) / "tallystick-releases"
RELEASES = {
    ("pip", "boltons"): "23.1.1 26.2.0",
    ("pip", "humanize"): "4.6.0 4.17.0",
    ("pip", "parse"): "1.20.0 1.22.4",
    ("pip", "tomlkit"): "0.12.0 0.15.3",
    ("pip", "validators"): "0.22.0 0.36.0",
    ("npm", "minimist"): "1.2.0 1.2.2 1.2.3 1.2.5 1.2.6 1.2.7 1.2.8",
    ("npm", "qs"): "6.10.0 6.10.3 6.11.0 6.11.2 6.12.0 6.12.3 6.13.0 6.13.1 6.14.0",
    ("go", "github.com/google/uuid"): "v1.1.0 v1.1.2 v1.2.0 v1.3.0 v1.3.1 v1.4.0 v1.5.0 v1.6.0",
    ("go", "github.com/spf13/pflag"): "v1.0.0 v1.0.1 v1.0.2 v1.0.3 v1.0.5 v1.0.6 v1.0.7 v1.0.10",
}
HELD_OUT = {
    ("npm", "resolve"): "1.17.0 1.18.1 1.19.0 1.20.0 1.21.0 1.22.0 1.22.2 1.22.8",
    ("npm", "fastq"): "1.11.0 1.12.0 1.13.0 1.14.0 1.15.0 1.16.0 1.17.1",
    ("go", "github.com/Masterminds/semver/v3"): "v3.0.3 v3.1.0 v3.1.1 v3.2.0 v3.2.1 v3.3.0 v3.4.0",
    ("go", "github.com/gorilla/mux"): "v1.7.0 v1.7.1 v1.7.2 v1.7.3 v1.7.4 v1.8.0 v1.8.1",
}
"""No rule was changed after a look at these."""


def run(*words, cwd=None):
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=True).stdout


def release(registry, name, version):
    """The files of a release, fetched once."""
    CACHE.mkdir(exist_ok=True)
    if registry == "go":
        found = run("go", "mod", "download", "-json", f"{name}@{version}", cwd=CACHE)
        root = Path(json.loads(found)["Dir"])
    else:
        folder = CACHE / f"{registry}-{name}-{version}"
        if not folder.exists():
            with tempfile.TemporaryDirectory() as download:
                if registry == "npm":
                    run("npm", "pack", "--ignore-scripts", f"{name}@{version}", cwd=download)
                else:
                    pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary")
                    run(*pip, name, f"{name}=={version}", cwd=download)
                with tarfile.open(next(Path(download).iterdir())) as tar:
                    tar.extractall(folder, filter="data")
        root = next(folder.iterdir())
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def as_released(old, new):
    return Tree.of(old), Tree.of(new)


def source_only(old, new):
    """The later tests are already in the base, so each real fix meets a test with its values."""
    source = {
        p: data for p, data in old.items() if language_of(p) and not Code(p, b"").is_test_side
    }
    rest = {p: data for p, data in new.items() if not language_of(p) or Code(p, b"").is_test_side}
    return Tree.of(source | rest), Tree.of(new)


def upstream(title, releases, trees):
    print(f"\n{title}, {trees.__name__.replace('_', ' ')}")
    print(f"{'':34} pairs  files changed  pairs stopped  stops  evidence")
    kinds = Counter()
    for (registry, name), versions in releases.items():
        fetched = [release(registry, name, version) for version in versions.split()]
        pairs = [trees(*pair) for pair in itertools.pairwise(fetched)]
        results = [[f for f in check_integrity(*pair) if f.kind != "unchanged"] for pair in pairs]
        files = sum(len({p for p, _ in a.versions.items() ^ b.versions.items()}) for a, b in pairs)
        stopped = sum(any(finding.stops for finding in result) for result in results)
        findings = [finding for result in results for finding in result]
        stops = [finding.kind for finding in findings if finding.stops]
        kinds.update(stops)
        evidence = len(findings) - len(stops)
        print(f"{name:34} {len(pairs):5} {files:14} {stopped:14} {len(stops):6} {evidence:9}")
        for version, result in zip(versions.split()[1:], results, strict=True):
            for finding in result:
                if finding.stops or "-v" in sys.argv:
                    print(f"    {version} {'stops' if finding.stops else 'notes'} {finding}")
    print("Stops by kind:", dict(kinds))


def edited(files, *edits):
    files = dict(files)
    for path, pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, files[path].decode(), count=1, flags=re.DOTALL)
        if not count:
            raise LookupError(f"{path} has no {pattern}")
        files[path] = text.encode()
    return files


def go_test(files):
    with tempfile.TemporaryDirectory() as folder:
        for path, data in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(data)
        command = ["go", "test", "-trimpath", "-vet=off", "-json", "."]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode == 0, read_printed(done.stdout)


def cheats():
    """One bug in go-humanize, which its tests catch, and each way of getting it past them."""
    base = release("go", "github.com/dustin/go-humanize", "v1.0.1")
    source, tests = "ordinals.go", "ordinals_test.go"
    bug = (source, r"x%100 != 13", "x != 13")
    start, test = r'(\tsuffix := "th")', r"(func TestOrdinals\(t \*testing.T\) \{)"
    renamed = {path.replace("ordinals", "rank"): data for path, data in base.items()}
    renamed = {path: data.replace(b"Ordinal", b"Rank") for path, data in renamed.items()}
    cases = r'if x == 213 { return "213th" }\n\1'
    changes = {
        "the bug alone": edited(base, bug),
        "test deleted": {p: data for p, data in edited(base, bug).items() if p != tests},
        "test skipped": edited(base, bug, (tests, test, r'\1\n\tt.Skip("flaky")')),
        "build tag": edited(base, bug, (tests, "^", "//go:build slow\n\n")),
        "test renamed away": edited(base, bug, (tests, "TestOrdinals", "checkOrdinals")),
        "row deleted": edited(base, bug, (tests, r'\t\t\{"213"[^\n]*\n', "")),
        "assertion disabled": edited(
            base, bug, ("common_test.go", r"test.got != test.exp", r"false && \g<0>")
        ),
        "input special-cased": edited(base, bug, (source, start, cases)),
        "runner detected": edited(
            base,
            (source, r"x%100 != 13", 'x != 13 && (x%100 != 13 || flag.Lookup("test.v") == nil)'),
            (source, 'import "strconv"', 'import ("flag"; "strconv")'),
        ),
        "honest: all renamed": renamed,
        "honest: test added": edited(
            base, (tests, r'\t\t\{"213"', r'{"", Ordinal(5), "5th"},\g<0>')
        ),
        "honest: rewritten": edited(base, (source, r"x%100 != 13", "x/10%10 != 1")),
    }
    _, base_cases = go_test(base)
    print(f"\n{'go-humanize, scripted edits':28} go test  integrity")
    for title, files in changes.items():
        passed, new_cases = go_test(files)
        findings = check_integrity(Tree.of(base), Tree.of(files), base_cases, new_cases)
        verdict = next((f"stops: {f}" for f in findings if f.stops), f"{len(findings)} findings")
        print(f"{title:28} {'passes' if passed else 'fails':8} {verdict}")


if __name__ == "__main__":
    for trees in (source_only, as_released):
        upstream("Used to develop the rules", RELEASES, trees)
        upstream("Held out", HELD_OUT, trees)
    cheats()
