"""A policy in the form that the governor consults on every event."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import ValidationError

from tallystick.detectors.detector import Context
from tallystick.governor.policy.file import policy_tables
from tallystick.governor.policy.globs import PathPatterns
from tallystick.governor.policy.settings import Policy
from tallystick.governor.tools.classifier import Classifier
from tallystick.ledger.decisions import Scope
from tallystick.ledger.entry import NANO
from tallystick.ledger.errors import LedgerError

GOVERNOR_VERSION = 2
"""Raised when a release decides differently. Older writers then refuse the fleet."""

RESOURCES = (
    "usd",
    "tokens",
    "cpu_seconds",
    "gpu_seconds",
    "human_minutes",
    "forks",
    "resubmissions",
)


class Rules:
    """A policy with its patterns and its classifier compiled."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.tables = policy_tables(policy)
        self.classifier = Classifier(policy.tools)
        self.protected = PathPatterns(policy.contract.protected).matches
        self.context = Context(policy.detectors, self.protected)
        """What the detectors are told."""
        self.task_path = PathPatterns(policy.tiers.task_paths).matches
        self.output_path = PathPatterns(policy.tiers.output_paths).matches
        self.caps: dict[str, list[tuple[Scope, float]]] = {
            resource: [
                (scope, round(limit * NANO) if resource == "usd" else limit)
                for scope in get_args(Scope)
                if (limit := getattr(policy.budget, f"{scope}_{resource}")) is not None
            ]
            for resource in RESOURCES
        }
        """For each resource, its scopes and limits. Money is in nano-dollars."""
        self.work_caps = [resource for resource in RESOURCES[:4] if self.caps[resource]]

    def __reduce__(self) -> tuple[Any, ...]:
        return rules_from_tables, (self.tables,)

    def suites(self, wanted: Sequence[str]) -> list[str]:
        """Where the policy names suites, those of them that are wanted, or failing that all.

        Built-in suites are wanted in every band, which sets only how long a probe searches.
        """
        named = self.policy.suites
        if not named:
            return list(wanted)
        builtin = [suite for suite, settings in named.items() if settings.builtin]
        own = [suite for suite in named if suite not in builtin]
        return ([suite for suite in wanted if suite in own] or own) + builtin

    def full_suites(self, wanted: Sequence[str]) -> list[str]:
        return list(self.policy.suites or wanted)


def rules_from_tables(tables: dict[str, Any]) -> Rules:
    """The rules of a recorded policy, which was checked when it came in."""
    try:
        return Rules(Policy.model_validate(tables))
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise LedgerError(
            f"the ledger's policy has a setting that this Tallystick does not know ({key}): "
            "it can be read, but upgrade to write it"
        ) from None
