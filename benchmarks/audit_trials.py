"""Simulated audits of many fleets at once, counted by the product's own SQL and estimator.

Probabilities and strata come from the governor's rules. The rows go straight into the staging
tables, since thousands of repeats through a ledger would take hours.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from tallystick.governor.rules import audits
from tallystick.governor.state import FleetState
from tallystick.queries.catalog import Catalog
from tallystick.queries.counts import Tally
from tallystick.queries.engine import read_parquet, read_sql
from tallystick.queries.estimator import summarise
from tallystick.queries.sample import Sample, Sensitivity, Stratum

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Design:
    """What the governor decided for a fleet's runs, in the order of delivery."""

    risk: Floats
    probability: Floats
    stratum: NDArray[np.str_]

    @cached_property
    def rank(self) -> Floats:
        """Of each run's risk, from 0 to 1."""
        return (self.risk.argsort(kind="stable").argsort() + 0.5) / len(self.risk)


class Truth(NamedTuple):
    """A row is a repeat and a column is a run."""

    wrong: Flags
    drawn: Flags
    rank: Floats


Judge = Callable[[Truth, np.random.Generator], Floats]
"""Gives each run a score, or NaN for no opinion."""


class Auditors(NamedTuple):
    sensitivity: float = 1
    canaries: int = 0
    pending: float = 0
    hand_picked: float = 0
    """The share of wrong runs that get a verdict without having been drawn."""


class Score(NamedTuple):
    coverage: float
    width: float
    """The median width of the interval over the truth."""
    bias: float
    """The estimate over the truth."""

    @staticmethod
    def of(truth: Floats, estimate: Floats, low: Floats, high: Floats) -> "Score":
        return Score(
            float(np.mean((low <= truth) & (truth <= high))),
            float(np.median((high - low) / np.maximum(truth, 1))),
            float(estimate.sum() / truth.sum()),
        )


def score(wrong: Flags, tallies: list[list[Tally]]) -> Score:
    counts = np.array([(each.estimate or 0, each.low, each.high) for [each] in tallies])
    return Score.of(wrong.sum(axis=1), *counts.T)


def design(risks: Sequence[float] | Floats, rate: float | Floats) -> Design:
    state, chances, strata = FleetState("study"), [], []
    for risk, now in zip(risks, np.broadcast_to(rate, len(risks)).tolist(), strict=True):
        chances.append(audits.probability(state, now, float(risk)))
        strata.append(audits.stratum(state, chances[-1], float(risk)))
        state.deliveries += 1
        state.root_risk_sum += math.sqrt(risk)
        state.delivered_risks.append(float(risk))
    return Design(np.array(risks), np.array(chances), np.array(strata))


def errors(chance: Floats, prevalence: float, repeats: int, rng: np.random.Generator) -> Flags:
    """Which runs are wrong, each with a chance in proportion to `chance`."""
    return rng.random((repeats, len(chance))) < chance * prevalence / chance.mean()


def judge(auroc: float, *, blind: float = 0) -> Judge:
    """Binormal scores. A share `blind` of the errors look to it exactly like right runs."""

    def opine(truth: Truth, rng: np.random.Generator) -> Floats:
        gap = math.sqrt(2) * ndtri(auroc)
        seen = truth.wrong & (rng.random(truth.wrong.shape) >= blind)
        return np.asarray(expit(rng.normal(size=seen.shape) + gap * (seen - 0.5)))

    return opine


class _Staged(Catalog):
    """The views over tables that are given."""

    def __init__(self, folder: Path, tables: dict[str, pl.DataFrame]) -> None:
        super().__init__(None)  # type: ignore[arg-type]
        for name, table in tables.items():
            table.write_parquet(folder / name)
            self.engine.execute(f"CREATE TABLE {name} AS FROM {read_parquet([folder / name])}")
        self._created |= set(tables)


def audit(
    plan: Design,
    wrong: Flags,
    rng: np.random.Generator,
    judges: Sequence[Judge] = (),
    auditors: Auditors = Auditors(),  # noqa: B008
    group: NDArray[np.int64] | None = None,
) -> list[list[Tally]]:
    """For each repeat, a row of `wrong`, the tally of each `group` of its runs."""
    repeats, runs = wrong.shape
    drawn = rng.random(wrong.shape) < plan.probability
    audited = drawn & (rng.random(wrong.shape) >= auditors.pending)
    caught = wrong & (rng.random(wrong.shape) < auditors.sensitivity)
    picked = ~drawn & wrong & (rng.random(wrong.shape) < auditors.hand_picked)
    names = pl.DataFrame(
        {"fleet": np.repeat(np.arange(repeats), runs), "run": np.tile(np.arange(runs), repeats)}
    ).cast(pl.String)
    sample = names.with_columns(
        part=np.tile(np.zeros(runs, int) if group is None else group, repeats),
        stratum=pl.concat([pl.Series(plan.stratum)] * repeats),
        probability=np.tile(plan.probability, repeats),
        weight=pl.Series(np.where(drawn, 1 / plan.probability, np.nan).ravel(), nan_to_null=True),
        audited=audited.ravel(),
        audit_wrong=pl.when(pl.Series(audited.ravel())).then(pl.Series(caught.ravel())),
        wrong=pl.when(pl.Series((audited | picked).ravel())).then(
            pl.Series((caught | picked).ravel())
        ),
    )
    truth = Truth(wrong, drawn, plan.rank)
    tables = {"staging.sample": sample, "segments.milestones": pl.DataFrame({"type": ["none"]})}
    if judges:
        tables["segments.milestones"] = pl.DataFrame({"type": ["opinion.given"]})
        tables["staging.opinions"] = pl.concat(
            names.with_columns(judge=pl.lit(str(n)), score=opine(truth, rng).ravel()).drop_nans()
            for n, opine in enumerate(judges)
        )
    with TemporaryDirectory() as folder, closing(_Staged(Path(folder), tables)) as catalog:
        members = "SELECT fleet, run, part AS grp FROM staging.sample"
        rows = catalog.rows(f"WITH members AS ({members})\n{read_sql('audit/strata')}")
    strata: list[dict[Any, list[Stratum]]] = [{} for _ in range(repeats)]
    for row in rows:
        strata[int(row.pop("fleet"))].setdefault(row.pop("grp"), []).append(Stratum.of_row(row))
    sensitivities = (
        Sensitivity(auditors.sensitivity, auditors.canaries, int(caught))
        for caught in rng.binomial(auditors.canaries, auditors.sensitivity, repeats)
    )
    return [
        [Tally(**summarise([Sample(part, sensitivity)])) for part in groups.values()]
        for groups, sensitivity in zip(strata, sensitivities, strict=True)
    ]
