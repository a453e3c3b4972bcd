"""The checks that `--refactor` adds to a policy which lacks them."""

from pathlib import Path
from typing import Any

from tallystick.governor.policy.settings import Policy
from tallystick.governor.policy.supervision import SuiteSettings
from tallystick.probes.discovery import discover


def missing_checks(policy: Policy, root: Path) -> dict[str, Any]:
    """The probe and test integrity; and with no suite at all, the tests that `init` would find."""
    added: dict[str, Any] = {"suites": {}, "protected": []}
    if not policy.suites and (project := discover(root)):
        added = {"suites": project.commands, "protected": project.protected}
    present = {suite.builtin for suite in policy.suites.values()}
    for builtin in ("integrity", "probe"):
        if builtin not in present:
            name = f"builtin-{builtin}" if builtin in policy.suites else builtin
            added["suites"][name] = {"builtin": builtin}
    return added


def with_checks(policy: Policy, added: dict[str, Any]) -> Policy:
    """For one run's supervisor. The fleet's policy, which other runs share, stays as it is."""
    suites = {name: SuiteSettings(**keys) for name, keys in added["suites"].items()}
    protected = [*policy.contract.protected, *added["protected"]]
    return policy.model_copy(
        update={
            "suites": suites | policy.suites,
            "contract": policy.contract.model_copy(update={"protected": protected}),
        }
    )
