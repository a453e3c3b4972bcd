from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import IntRange

from tallystick.cli import options
from tallystick.cli.common import progress, queried, show_as, warn
from tallystick.cli.options import file_option, flag, format_option, option
from tallystick.ledger.errors import LedgerError, UsageError
from tallystick.render import lab as tables

if TYPE_CHECKING:
    from tallystick.lab.studies import Study

_WORLD_KEYS = {
    "signal_auroc": ("signal", "auroc"),
    "compute_budget": ("budget", "compute"),
    "review_budget": ("budget", "reviews"),
}


_count_option = partial(option, type=IntRange(1, 10**7), metavar="N")
_budget_option = partial(option, type=options.number_between(0, 1), metavar="SHARE")
_simulation_options = options.together(
    file_option("--world", help="measured (the default), hopeful, or a file from `lab fit`"),
    flag("--quick", help="few runs, in under a minute"),
    options.seed_option,
    options.folder_option("--plots", help="write plots there"),
    format_option(),
)
_fleet_options = options.together(
    _count_option("--runs", help="runs for each policy (default: 6000)"),
    option(
        "--signal-auroc",
        type=float,
        metavar="X",
        help="the signal's quality, from 0.5 (none) to 0.99 (default: 0.68)",
    ),
    _budget_option("--compute-budget", help="extra compute, as a share of the work (default: 0.3)"),
    _budget_option("--review-budget", help="the share of runs that people review (default: 0.2)"),
)


main = options.Group()


@main.command(help="Score policies at equal spent budgets.")
@_simulation_options
@_fleet_options
@option("--policies", metavar="A,B", help="only these (default: the main seven; in a sweep, all)")
@flag("--sweep", help="vary the signal and the budget, and let the signal fade")
@flag("--retune", help="tune first, in place of the settings on file")
def compare(
    policies: str | None, sweep: bool, retune: bool, runs: int | None, form: str, **given: Any
) -> None:
    from tallystick.lab.studies import policies_named

    if sweep and given["signal_auroc"] is not None:
        raise UsageError("--sweep varies the signal, so it takes no --signal-auroc")
    study, names = _study(**given), policies_named(policies, sweep=sweep)
    if given["world"] and given["world"].is_file() and not retune:
        base = study.world.base
        warn(f"the settings on file were tuned for the {base} world; --retune tunes for this one")
    rows = study.compare(names, runs, sweep=sweep, retune=retune)
    _show_comparison(form, rows)
    if plots := given["plots"]:
        from tallystick.lab.plots import plot_comparison

        _wrote(plot_comparison(rows, plots))


@main.command(help="Write the best policy found for your budgets.")
@_simulation_options
@_fleet_options
@_count_option("--trials", help="settings to try for each policy (default: 24)")
@file_option("--output", default="tuned-policy.toml", help="a new file for the policy")
def tune(runs: int | None, trials: int | None, output: Path, form: str, **given: Any) -> None:
    from tallystick.lab import advice

    _check_new(output)
    study = _study(**given)
    rows, histories = study.tune(runs, trials)
    best, fixed = advice.best_of(rows, study.world), rows[advice.CANDIDATES.index("fixed")]
    _write_new(output, advice.policy_file(best, fixed, study.world, output))
    _show_comparison(form, [row | {"chosen": row is best} for row in rows])
    warn(f"wrote {best['policy']} to {output}")
    if plots := given["plots"]:
        from tallystick.lab.plots import plot_comparison, plot_tuning

        _wrote(plot_comparison(rows, plots) + plot_tuning(histories, plots))


@main.command(help="Compare the gate's modes under reviewers who tire.")
@_simulation_options
@options.fleet_filter
@_count_option("--tasks", help="tasks for each row (default: 1000)")
def gates(fleet: str | None, tasks: int | None, form: str, **given: Any) -> None:
    from tallystick.lab.fit import measured_attention
    from tallystick.lab.gates import catch_rate

    study = _study(**given)
    try:
        with queried(fleet) as database:
            measured = measured_attention(database, fleet, study.world.gates)
    except LedgerError:
        if fleet or options.given("--ledger"):
            raise
        measured = []  # The study needs no ledger, unless one was asked for.
    result = study.gates(tasks) | {"measured": measured}
    show_as(form, result, tables.print_gates)
    if plots := given["plots"]:
        from tallystick.lab.plots import plot_gates

        _wrote(plot_gates(result, partial(catch_rate, study.world.gates), plots))


@main.command(help="Estimate a world from a ledger.")
@options.fleet_filter
@file_option("--output", help="a new file for the world")
@format_option()
def fit(fleet: str | None, output: Path | None, form: str) -> None:
    from tallystick.lab.fit import fit, world_file
    from tallystick.lab.scope import scope_of
    from tallystick.lab.world import shipped_world

    if output:
        _check_new(output)
    with queried(fleet) as database:
        scope = scope_of(database, fleet)
        if scope.notice:
            warn(scope.notice)
        estimates = fit(database, scope, shipped_world())
    show_as(form, [estimate._asdict() for estimate in estimates], tables.print_fit)
    if output:
        _write_new(output, world_file(estimates, scope))
        _wrote([output])


def _study(
    world: Path | None, quick: bool, seed: int, plots: Path | None, **changes: float | None
) -> "Study":
    """The study that the options describe. What would fail after the work fails here."""
    from tallystick.lab.extra import needing_extra
    from tallystick.lab.studies import Study
    from tallystick.lab.world import load_world, shipped_world

    if plots:
        with needing_extra("--plots"):
            import_module("matplotlib")
        plots.mkdir(parents=True, exist_ok=True)
    simulated = load_world(world) if world else shipped_world()
    for name, (table, key) in _WORLD_KEYS.items():
        if (value := changes.get(name)) is not None:
            simulated = simulated.changed(f"--{name.replace('_', '-')}", **{table: {key: value}})
    return Study(simulated, quick, seed, progress)


def _show_comparison(form: str, rows: list[dict[str, Any]]) -> None:
    from tallystick.lab.studies import RUNS

    show_as(form, rows, tables.print_comparison)
    if rows[0]["runs"] < RUNS:
        warn(f"telling the policies apart takes about {RUNS:,} runs each; mind the intervals")
    for row in rows:
        warn(*tables.cautions(row))


def _check_new(output: Path) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise UsageError(f"--output: cannot write {output}")
    if output.is_file():
        raise UsageError(f"--output: {output} exists; name another file")


def _write_new(path: Path, text: str) -> None:
    """Spares a file that appeared during the work. A pipe or a device holds nothing to lose."""
    with path.open(
        "w" if path.is_fifo() or path.is_char_device() else "x", encoding="utf-8"
    ) as file:
        file.write(text)


def _wrote(paths: list[Path]) -> None:
    for path in paths:
        warn(f"wrote {path}")
