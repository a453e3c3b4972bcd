"""CrossHair's `diffbehavior` and Hypothesis's equivalence ghostwriter, on the probe's real bugs.

    python -m benchmarks.probe_peers --results results.jsonl

The results are those of `benchmarks.regressions bugs`. All three tools are held to the same CPU
seconds, which for the peers begin after their imports.

The peers get help that the probe does not. They are told which function changed, and may call it
directly even if it is private. Both versions are put in one module or class, so that they share
their types. A peer's difference counts unless it also finds one between two copies of the right
code.
"""

import argparse
import ast
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from benchmarks.regressions import DATA, build, cases_of, cpu_to_find, load_trees, read_results

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ("crosshair", "hypothesis")


def with_twin(trees, text, other, name):
    """`text`, with the function `name` of `other` beside its own as `twin`."""
    own, twin = trees.functions(text)[name], trees.functions(other)[name]
    twin.name = "twin"
    lines = text.splitlines(keepends=True)
    lines.insert(own.end_lineno, textwrap.indent(f"\n{ast.unparse(twin)}\n", " " * own.col_offset))
    return "".join(lines)


def ask(tool, tree, function, args):
    file, name = function.split(":")
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    words = [args.peers, "-m", "benchmarks.peers.differences", tool, module, name, args.seconds]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(map(str, words), cwd=tree, env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def run_case(trees, package, entry, function, work, args):
    """What each peer makes of the bug: `found`, `nothing`, `cannot run` or `false alarm`."""
    base, edited = build(trees, "bugs", package, entry, function, work)
    file, name = function.split(":")
    right, wrong = ((tree / file).read_text() for tree in (base, edited))
    for tool in TOOLS:
        (edited / file).write_text(with_twin(trees, right, wrong, name))
        verdict, detail = ask(tool, edited, function, args)
        if verdict == "found":
            (edited / file).write_text(with_twin(trees, right, right, name))
            if ask(tool, edited, function, args)[0] == "found":
                verdict = "false alarm"
        print(f"{function}, {tool}: {verdict}. {detail[-300:]!r}", file=sys.stderr)
        yield verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--results", type=Path, required=True, help="of benchmarks.regressions")
    add("--seconds", type=float, default=3, help="of CPU for a tool and a case (default: 3)")
    add("--sample", type=int, default=10)
    add("--peers", default=ROOT / ".venv" / "peers" / "bin" / "python", help="their interpreter")
    add("--data", type=Path, default=DATA, help="the folder with cases.json and trees.py")
    args = parser.parse_args()
    trees = load_trees(args.data)
    libraries, table = json.loads(trees.CASES.read_text()), {}
    with tempfile.TemporaryDirectory() as work:
        for package, function in cases_of("bugs", trees, libraries, args.sample):
            entry = libraries[package]
            table[function] = list(run_case(trees, package, entry, function, Path(work), args))
    ours = read_results(args.results)
    for function, verdicts in table.items():
        found = cpu_to_find(ours["bugs", function]) <= args.seconds
        verdicts.append("found" if found else "nothing")
    totals = [column.count("found") for column in zip(*table.values(), strict=True)]
    for name, cells in {"": [*TOOLS, "tallystick"], **table, "found": totals}.items():
        print(f"{name:<60}" + "".join(f"{cell:>13}" for cell in cells))


if __name__ == "__main__":
    main()
