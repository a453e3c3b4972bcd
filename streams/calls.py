"""What the policy in force says of a call, which the governor cannot see for itself."""

from collections.abc import Mapping
from typing import Any

from tallystick.governor.policy.compiled import Rules
from tallystick.governor.state import RunState
from tallystick.governor.tools.places import Place, Tree
from tallystick.ledger.decisions import DELIVER_TOOL, FORK_TOOL
from tallystick.ledger.scrub import scrub_text


def place_of(run: RunState | None, data: Mapping[str, Any], guards: tuple[str, ...] = ()) -> Place:
    """Where a call runs. `guards` are the writer's own folders."""
    if run is None:
        return Place(None, data.get("cwd"), guards)
    return Place(run.tree, data.get("cwd"), guards + run.guards)


def classify(
    rules: Rules,
    kind: str,
    data: Mapping[str, Any],
    args: Any,
    facts: dict[str, Any],
    place: Place,
) -> None:
    """Adds the call's class to its facts, and names the paths in them from the top of the tree."""
    tool = data["tool"]
    if tool in (DELIVER_TOOL, FORK_TOOL):
        facts["gate"] = {"class": "low", "costly": False, "rule": tool}
    elif kind == "action.proposed":
        paths = data.get("paths", ())
        tool_class, costly, rule = rules.classifier.classify(tool, args, place, paths)
        rule = rule and scrub_text(rule)  # It may quote a word of the call as it was sent.
        facts["gate"] = {"class": tool_class, "costly": costly} | ({"rule": rule} if rule else {})
        if rule:
            facts["effect"] = tool_class
    elif effect := rules.classifier.class_by_name(tool):
        facts["effect"] = effect
    if "paths" in facts and (place.root or place.cwd):
        facts["paths"] = list(map(Tree(place).from_top, facts["paths"]))
