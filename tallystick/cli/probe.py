"""`tallystick probe`: the working tree's behaviour against a commit's."""

import argparse
import json
import tempfile
from pathlib import Path

from tallystick.cli.common import add_format_option, warn
from tallystick.cli.numbers import number_between
from tallystick.probes.behaviour.compare import compare
from tallystick.probes.behaviour.report import Difference
from tallystick.probes.behaviour.saving import with_tests
from tallystick.probes.behaviour.trees import export, repository_root
from tallystick.render.probe import describe

_EXIT_CODES = {"same": 0, "incomplete": 0, "different": 1, "failed": 2}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base", default="HEAD", metavar="REF", help="the commit to compare with (default: HEAD)")
    add(
        "--seconds",
        type=number_between(0, 86_400),
        default=30,
        metavar="N",
        help="the most to search for, after the first test run (default: 30)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the search (default: 0)")
    add(
        "--python",
        metavar="PATH",
        help="the interpreter (default: the project's .venv or venv, else python on the PATH)",
    )
    add("--save", type=Path, metavar="FILE", help="add each difference to a pytest module")
    add_format_option(parser)


def run(args: argparse.Namespace) -> int:
    root = repository_root(Path.cwd())
    with tempfile.TemporaryDirectory(prefix="tallystick-base-") as folder:
        base = Path(folder, root.name)
        export(root, args.base, base)
        report = compare(
            base,
            root,
            python=args.python,
            seconds=args.seconds,
            seed=args.seed,
            write_tests=bool(args.save),
        )
    print(json.dumps(report.to_json()) if args.format == "json" else describe(report, args.base))
    if args.save and report.differences:
        _save(args.save, report.differences)
    return _EXIT_CODES[report.verdict]


def _save(path: Path, differences: list[Difference]) -> None:
    for difference in differences:
        if not difference.test:
            warn(f"{difference.function}: no test that is safe to run shows this difference")
    if any(difference.test for difference in differences):
        module = path.read_text(encoding="utf-8") if path.exists() else ""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(with_tests(module, differences), encoding="utf-8")
