"""The behaviour probe on real bugs that their projects' tests miss, and on harmless edits.

    python -m benchmarks.regressions bugs renames searched-renames edits --results results.jsonl

`bugs` are the labelled cases. `renames` rename the same functions' locals, so any alarm is false.
The probe proves most of those the same; `searched-renames` makes it search them instead. `edits`
are a sample of the other functions that changed between the two releases. The trees come from
`trees.py` beside the cases, and `--python` needs the libraries' test dependencies (pytest,
freezegun and pyyaml).

A case already in the results file is not run again. A search ends at its first confirmed
difference, so one pass gives the share found within every shorter time, by the clock and by CPU.
"""

import argparse
import ast
import importlib.util
import json
import math
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tallystick.probes.behaviour.compare import compare

DATA = Path(__file__).resolve().parents[2] / "shared" / "regressions"
BUDGETS = (1, 5, 30)


def load_trees(folder):
    spec = importlib.util.spec_from_file_location("trees", folder / "trees.py")
    trees = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(trees)
    return trees


def upstream_edits(trees, package, entry):
    """The functions whose bodies differ between the two releases, less the labelled bugs."""
    old, new = (trees.source(package, entry[release]) for release in ("old", "new"))
    for path in sorted((new / package).rglob("*.py")):
        file = path.relative_to(new)
        if (old / file).exists():
            before, after = (trees.functions((root / file).read_text()) for root in (old, new))
            for name in sorted(before.keys() & after.keys()):
                bodies = ([ast.dump(s) for s in trees.body(side[name])] for side in (before, after))
                if next(bodies) != next(bodies) and f"{file}:{name}" not in entry["cases"]:
                    yield f"{file}:{name}"


def cases_of(mode, trees, libraries, sample):
    found = [
        (package, function)
        for package, entry in libraries.items()
        for function in (
            upstream_edits(trees, package, entry) if mode == "edits" else entry["cases"]
        )
    ]
    size = sample or (30 if mode == "edits" else len(found))
    return sorted(random.Random(0).sample(found, min(size, len(found))))


def build(trees, mode, package, entry, function, work):
    """The folders of the base and of the edited code."""
    base, edited = work / package / "base", work / package / "edited"
    if not base.exists():
        trees.base(package, entry, base)
    shutil.rmtree(edited, ignore_errors=True)
    shutil.copytree(base, edited)
    (trees.rename if "renames" in mode else trees.regress)(package, entry, function, edited)
    return base, edited


def read_results(path):
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {(row["mode"], row["function"]): row for row in map(json.loads, lines)}


def cpu_to_find(row):
    """The CPU seconds that a case took to show a difference, start-up and confirmation included."""
    return row["cpu_seconds"] if row["differences"] else math.inf


def run_case(trees, mode, package, entry, function, work, args):
    report = compare(
        *build(trees, mode, package, entry, function, work),
        python=args.python,
        seconds=args.seconds,
        seed=args.seed,
        cache=args.cache or work / "cache",
        prove=mode != "searched-renames",
    )
    return {
        "mode": mode,
        "package": package,
        "function": function,
        "budget": args.seconds,
        "found_at": min((one.seconds for one in report.differences), default=None),
        **report.to_json(),
    }


def summarise(mode, rows):
    print(f"\n{mode}: {len(rows)} cases")
    most = min(row["budget"] for row in rows)
    budgets = [budget for budget in BUDGETS if budget < most]
    print(f"{'':<12}{'cases':>6}" + "".join(f"{f'{b:g} s':>12}" for b in [*budgets, most]))
    for package in [*sorted({row["package"] for row in rows}), "all"]:
        times = [row["found_at"] for row in rows if package in (row["package"], "all")]
        found = [time for time in times if time is not None]
        counts = [*(sum(time <= budget for time in found) for budget in budgets), len(found)]
        cells = "".join(f"{f'{n} ({n / len(times):.0%})':>12}" for n in counts)
        print(f"{package:<12}{len(times):>6}{cells}")
    quiet = [row for row in rows if row["found_at"] is None]
    apart = {name: sum(bool(row[name]) for row in quiet) for name in ("rejected_input", "private")}
    print("verdicts:", dict(Counter(row["verdict"] for row in rows)), "| only kept apart:", apart)
    by_cpu = {budget: sum(cpu_to_find(row) <= budget for row in rows) for budget in BUDGETS}
    print("found within so many CPU seconds:", by_cpu)
    print("proved the same:", sum(bool(row["equivalent"]) and not row["inputs"] for row in rows))
    for name, group in (("every case", rows), ("cases without a difference", quiet)):
        cpu, clock, inputs = (
            sum(row[key] for row in group) / (len(group) or 1)
            for key in ("cpu_seconds", "search_seconds", "inputs")
        )
        print(f"mean of {name}: {cpu:.1f} s of CPU, {clock:.1f} s of search, {inputs:.0f} inputs")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("modes", nargs="+", choices=["bugs", "renames", "searched-renames", "edits"])
    add("--seconds", type=float, default=30, help="of search a case (default: 30)")
    add("--results", type=Path, help="a JSON-lines file to add to and resume from")
    add("--only", default="", metavar="REGEX", help="the cases whose path:function matches")
    add("--sample", type=int, help="so many cases a mode (default: all, and 30 edits)")
    add("--seed", type=int, default=0)
    add("--python", default=sys.executable, help="the interpreter that runs the libraries")
    add("--cache", type=Path, help="keeps each library's recorded tests between passes")
    add("--data", type=Path, default=DATA, help="the folder with cases.json and trees.py")
    args = parser.parse_args()
    trees = load_trees(args.data)
    libraries = json.loads(trees.CASES.read_text())
    done = read_results(args.results)
    with tempfile.TemporaryDirectory() as work:
        for mode in args.modes:
            rows = []
            for package, function in cases_of(mode, trees, libraries, args.sample):
                if not re.search(args.only, function):
                    continue
                row = done.get((mode, function))
                if row is None:
                    entry = libraries[package]
                    row = run_case(trees, mode, package, entry, function, Path(work), args)
                    found = "" if row["found_at"] is None else f" at {row['found_at']} s"
                    print(
                        f"{function}: {row['verdict']}{found}, {row['inputs']} inputs", flush=True
                    )
                    if args.results:
                        with args.results.open("a") as stream:
                            print(json.dumps(row), file=stream)
                rows.append(row)
            if rows:
                summarise(mode, rows)


if __name__ == "__main__":
    main()
