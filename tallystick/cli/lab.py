"""`tallystick lab`: compare and tune policies on simulated fleets."""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallystick.cli.common import opened, progress, warn
from tallystick.cli.main import add_ledger_option
from tallystick.cli.numbers import number_between
from tallystick.ledger.errors import LedgerError, UsageError
from tallystick.render import lab as tables

if TYPE_CHECKING:
    from tallystick.lab.workers import Workers
    from tallystick.lab.world import World

_RUNS, _QUICK_RUNS = 6000, 600
_TASKS, _QUICK_TASKS = 1000, 120


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, about: str, act: Callable[[argparse.Namespace], None]
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about)
        sub.set_defaults(act=act)
        add_ledger_option(sub)
        sub.add_argument("--format", choices=["text", "json"], default="text")
        return sub

    compare = command("compare", "score policies at equal spent budgets", _compare)
    tune = command("tune", "write the best policy found for your budgets", _tune)
    gates = command("gates", "compare the gate's modes under reviewers who tire", _gates)
    fit = command("fit", "estimate a world from a ledger", _fit)
    for sub in (compare, tune, gates):
        _add_simulation_options(sub)
    for sub in (compare, tune):
        _add_fleet_options(sub)
    for sub in (gates, fit):
        sub.add_argument("--fleet", help="only this fleet of the ledger (default: all)")
    compare.add_argument(
        "--policies",
        metavar="A,B",
        help="only these policies (default: the main seven; in a sweep, all)",
    )
    compare.add_argument(
        "--sweep",
        action="store_true",
        help="vary the signal and the budget, and let the signal fade",
    )
    compare.add_argument(
        "--retune", action="store_true", help="tune first, in place of the settings on file"
    )
    tune.add_argument(
        "--trials", type=_count, metavar="N", help="settings to try for each policy (default: 24)"
    )
    tune.add_argument(
        "--output",
        type=Path,
        default=Path("tuned-policy.toml"),
        metavar="FILE",
        help="a new file for the policy (default: %(default)s)",
    )
    gates.add_argument(
        "--tasks", type=_count, metavar="N", help=f"tasks for each row (default: {_TASKS})"
    )
    fit.add_argument("--output", type=Path, metavar="FILE", help="a new file for the world")


def _add_simulation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--world",
        type=Path,
        metavar="FILE",
        help="the faults, costs and people to simulate, as `lab fit` writes them",
    )
    parser.add_argument("--quick", action="store_true", help="few runs, in under a minute")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="fixes every random draw (default: 0)"
    )
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="write plots there")


def _add_fleet_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runs", type=_count, metavar="N", help=f"runs for each policy (default: {_RUNS})"
    )
    parser.add_argument(
        "--signal-auroc",
        type=float,
        metavar="X",
        help="the signal's quality, from 0.5 (none) to 0.99 (default: 0.75)",
    )
    for flag, about in {
        "--compute-budget": "extra compute, as a share of the work (default: 0.3)",
        "--review-budget": "the share of runs that people review (default: 0.2)",
    }.items():
        parser.add_argument(flag, type=number_between(0, 1), metavar="SHARE", help=about)


def run(args: argparse.Namespace) -> int:
    output = getattr(args, "output", None)
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise UsageError(f"--output: cannot write {output}")
    if output and output.is_file():
        raise UsageError(f"--output: {output} exists; name another file")
    if getattr(args, "plots", None):
        from tallystick.lab.extra import needing_extra

        with needing_extra("--plots"):
            import_module("matplotlib")
        args.plots.mkdir(parents=True, exist_ok=True)
    args.act(args)
    return 0


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10**7:
        raise argparse.ArgumentTypeError("give a whole number from 1 to 10000000")
    return int(text)


def _world(args: argparse.Namespace) -> "World":
    from tallystick.lab.world import default_world, load_world

    world = load_world(args.world) if args.world else default_world()
    for option, (table, key) in {
        "signal_auroc": ("signal", "auroc"),
        "compute_budget": ("budget", "compute"),
        "review_budget": ("budget", "reviews"),
    }.items():
        if (value := getattr(args, option, None)) is not None:
            world = world.changed(f"--{option.replace('_', '-')}", **{table: {key: value}})
    return world


@contextmanager
def _simulating(runs: int) -> Iterator["Workers"]:
    from tallystick.lab.workers import workers

    with progress("simulating", runs) as advance, workers(advance) as pool:
        yield pool


def _show(args: argparse.Namespace, result: Any, table: Callable[[Any], None]) -> None:
    if args.format == "json":
        print(json.dumps(result, indent=1))
    else:
        table(result)


def _show_comparison(args: argparse.Namespace, rows: list[dict[str, Any]]) -> None:
    _show(args, rows, tables.print_comparison)
    if rows[0]["runs"] < _RUNS:
        warn(f"telling the policies apart takes about {_RUNS:,} runs each; mind the intervals")
    for row in rows:
        for caution in tables.cautions(row):
            warn(caution)


def _write_new(path: Path, text: str) -> None:
    """Spares a file that appeared during the work. A pipe or a device holds nothing to lose."""
    with path.open(
        "w" if path.is_fifo() or path.is_char_device() else "x", encoding="utf-8"
    ) as file:
        file.write(text)


def _wrote(paths: list[Path]) -> None:
    for path in paths:
        warn(f"wrote {path}")


def _policies(args: argparse.Namespace) -> list[str]:
    from tallystick.lab.compare import MAIN_POLICIES
    from tallystick.lab.policies import FAMILIES

    if args.policies is None:
        return list(FAMILIES if args.sweep else MAIN_POLICIES)
    chosen = list(dict.fromkeys(filter(None, map(str.strip, args.policies.split(",")))))
    unknown = [name for name in chosen if name not in FAMILIES]
    if unknown or not chosen:
        what = f"there is no policy {unknown[0]!r}" if unknown else "name at least one"
        raise UsageError(f"--policies: {what}; choose from {', '.join(FAMILIES)}")
    return chosen


def _compare(args: argparse.Namespace) -> None:
    from tallystick.lab import compare, tuned, tuning

    if args.sweep and args.signal_auroc is not None:
        raise UsageError("--sweep varies the signal, so it takes no --signal-auroc")
    worlds = compare.sweep(_world(args)) if args.sweep else [_world(args)]
    runs = args.runs or (_QUICK_RUNS // (3 if args.sweep else 1) if args.quick else _RUNS)
    effort = tuning.QUICK if args.quick else tuning.Effort()
    names = _policies(args)
    per_world = len(compare.with_baselines(names)) * runs
    per_world += len(tuning.needed(names)) * effort.total_runs * args.retune
    if args.world and not args.retune:
        warn("the settings on file were tuned for the default world; --retune tunes for this one")
    rows = []
    with _simulating(len(worlds) * per_world) as pool:
        for world in worlds:
            if args.retune:
                searches = tuning.tune(world, tuning.needed(names), effort, args.seed, pool)
                settings = {name: search.best for name, search in searches.items()}
            else:
                settings = tuned.settings_of(tuned.nearest(world))
            rows += compare.compare(world, names, settings, runs, args.seed, pool)
    _show_comparison(args, rows)
    if args.plots:
        from tallystick.lab.plots import plot_comparison

        _wrote(plot_comparison(rows, args.plots))


def _tune(args: argparse.Namespace) -> None:
    from tallystick.lab import advice, compare, tuning

    world, names = _world(args), advice.CANDIDATES
    runs = args.runs or (_QUICK_RUNS if args.quick else _RUNS)
    effort = tuning.QUICK if args.quick else tuning.Effort()
    effort = effort._replace(trials=args.trials or effort.trials)
    with _simulating(len(names) * (effort.total_runs + runs)) as pool:
        searches = tuning.tune(world, names, effort, args.seed, pool)
        tuned = {name: search.best for name, search in searches.items()}
        rows = compare.compare(world, names, tuned, runs, args.seed, pool)
    best = advice.best_of(rows, world)
    fixed = rows[names.index("fixed")]
    _write_new(args.output, advice.policy_file(best, fixed, world, args.output))
    _show_comparison(args, [row | {"chosen": row is best} for row in rows])
    warn(f"wrote {best['policy']} to {args.output}")
    if args.plots:
        from tallystick.lab.plots import plot_comparison, plot_tuning

        histories = {name: search.history for name, search in searches.items()}
        _wrote(plot_comparison(rows, args.plots) + plot_tuning(histories, args.plots))


def _gates(args: argparse.Namespace) -> None:
    from tallystick.lab import gates

    world, tasks = _world(args), args.tasks or (_QUICK_TASKS if args.quick else _TASKS)
    measured = _measured_attention(args, world)
    plan = gates.setups(world, tasks, args.seed)
    with _simulating(tasks * sum(map(len, plan.values()))) as pool:
        study = gates.study(world, plan, pool) | {"measured": measured}
    _show(args, study, tables.print_gates)
    if args.plots:
        from tallystick.lab.plots import plot_gates

        _wrote(plot_gates(study, partial(gates.catch_rate, world.gates), args.plots))


def _measured_attention(args: argparse.Namespace, world: "World") -> list[dict[str, Any]]:
    """The study needs no ledger, unless one was asked for."""
    from tallystick.lab.fit import measured_attention
    from tallystick.queries.database import Database

    try:
        with opened(args) as ledger, Database(ledger.reader()) as database:
            database.require_fleet(args.fleet)
            return measured_attention(database, args.fleet, world.gates)
    except LedgerError:
        if args.ledger or args.fleet:
            raise
        return []


def _fit(args: argparse.Namespace) -> None:
    from tallystick.lab.fit import fit, world_file
    from tallystick.lab.scope import scope_of
    from tallystick.lab.world import default_world
    from tallystick.queries.database import Database

    with opened(args) as ledger, Database(ledger.reader()) as database:
        database.require_fleet(args.fleet)
        scope = scope_of(database, args.fleet)
        if scope.notice:
            warn(scope.notice)
        estimates = fit(database, scope, default_world())
    _show(args, [estimate._asdict() for estimate in estimates], tables.print_fit)
    if args.output:
        _write_new(args.output, world_file(estimates, scope))
        _wrote([args.output])
