"""What audits have shown of some delivered runs, as the sums that the estimator needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self


class Fit(NamedTuple):
    """How a stratum's audits compare with what the judges' opinions predicted.

    A residual is an audit's outcome, 1 for wrong, less the predicted chance of that.
    """

    predicted: float
    """The sum of the predictions over all runs. `squares` sums their squares."""
    squares: float
    least: float
    residual: float
    """The sum over audits of weight * residual."""
    residual_squared: float
    """Of weight * residual²."""
    heavy_residual: float
    """Of weight² * residual."""
    heavy_residual_squared: float
    """Of weight² * residual²."""
    opined: float
    """The runs that have an opinion. `opined_weight` is the weight of those that are audited."""
    opined_weight: float


@dataclass(frozen=True, slots=True)
class Stratum:
    """Delivered runs of like risk. A weight is one over a run's probability of being drawn."""

    runs: int
    least_probability: float
    judged_wrong: int = 0
    judged_right: int = 0
    audits: int = 0
    """Finished audits of drawn runs: only these are weighted."""
    audit_weight: float = 0
    audit_weight_squared: float = 0
    errors: int = 0
    error_weight: float = 0
    error_weight_squared: float = 0
    pending: int = 0
    pending_weight: float = 0
    pending_weight_squared: float = 0
    fit: Fit | None = None

    @classmethod
    def of_row(cls, row: dict[str, Any]) -> Self:
        """From the columns of sql/audit/strata.sql."""
        sums = {name: value for name, value in row.items() if name != "fit"}
        return cls(**sums, fit=Fit(*row["fit"]) if row["fit"] else None)

    @classmethod
    def of_draws(cls, draws: Sequence[tuple[float, bool | None]]) -> Self:
        """From each run's probability, and whether its audit, if any, found it wrong."""
        audits = [1 / chance for chance, wrong in draws if wrong is not None]
        errors = [1 / chance for chance, wrong in draws if wrong]
        return cls(
            runs=len(draws),
            least_probability=min(chance for chance, _ in draws),
            judged_wrong=len(errors),
            judged_right=len(audits) - len(errors),
            audits=len(audits),
            audit_weight=sum(audits),
            audit_weight_squared=sum(weight**2 for weight in audits),
            errors=len(errors),
            error_weight=sum(errors),
            error_weight_squared=sum(weight**2 for weight in errors),
        )

    @property
    def all_judged(self) -> bool:
        return self.judged_wrong + self.judged_right == self.runs

    @property
    def unaided_fit(self) -> Fit:
        """The fit of predicting no error at all, whose residuals are the outcomes."""
        weight, heavy = self.error_weight, self.error_weight_squared
        return Fit(0, 0, 0, weight, weight, heavy, heavy, 0, 0)

    def as_census(self) -> "Stratum":
        """As if every run had been drawn, each verdict standing for its own run alone."""
        runs, wrong = self.runs, self.judged_wrong
        return Stratum(runs, 1, wrong, runs - wrong, runs, runs, runs, wrong, wrong, wrong)

    def with_pending_wrong(self) -> "Stratum":
        return replace(
            self,
            audits=self.audits + self.pending,
            audit_weight=self.audit_weight + self.pending_weight,
            audit_weight_squared=self.audit_weight_squared + self.pending_weight_squared,
            errors=self.errors + self.pending,
            error_weight=self.error_weight + self.pending_weight,
            error_weight_squared=self.error_weight_squared + self.pending_weight_squared,
            judged_wrong=max(self.judged_wrong, self.errors + self.pending),
            pending=0,
            pending_weight=0,
            pending_weight_squared=0,
            fit=None,
        )


def merge(strata: Sequence[Stratum]) -> Stratum:
    """The strata as one, without opinions."""
    sums: dict[str, Any] = {
        name: sum(getattr(stratum, name) for stratum in strata)
        for name in Stratum.__slots__
        if name not in ("least_probability", "fit")
    }
    least = min(stratum.least_probability for stratum in strata)
    return Stratum(least_probability=least, **sums)


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """The chance that an audit of a wrong run says so: measured, or else declared."""

    declared: float = 1.0
    canaries: int = 0
    caught: int = 0

    @property
    def value(self) -> float:
        return (self.caught + 1) / (self.canaries + 1) if self.canaries else self.declared

    @property
    def perfect(self) -> bool:
        """Whether audits are taken to miss nothing.

        Canaries can show that auditors miss errors, but never that they miss none.
        """
        return not self.canaries and self.declared == 1


@dataclass(frozen=True, slots=True)
class Sample:
    """Some delivered runs, and the sensitivity of their audits."""

    strata: list[Stratum]
    sensitivity: Sensitivity


def imbalance(share: float, audited_share: float, audits: float, unaudited: float) -> float:
    """How unlike all runs the audited are in having an opinion, as a squared z-score.

    `audits` is their effective number, and `unaudited` the share of runs that have none.
    """
    variance = share * (1 - share) * unaudited / audits
    return (audited_share - share) ** 2 / variance if variance > 0 else 0
