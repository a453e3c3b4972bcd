"""Classes a tool call by how far it can be undone, and by whether it is costly."""

from typing import NamedTuple

from tallystick.governor._tool_settings import ToolSettings
from tallystick.ledger._decisions import ToolClass


class Classification(NamedTuple):
    tool_class: ToolClass
    costly: bool
    rule: str | None
    """The policy's rule that gave the class; None if the call is unlisted."""


class Classifier:
    def __init__(self, settings: ToolSettings) -> None:
        self._settings = settings

    def classify(self, tool: str, args: object) -> Classification:
        costly = tool in self._settings.costly
        riskiest_first: tuple[ToolClass, ...] = ("irreversible", "reversible", "low")
        for tool_class in riskiest_first:
            if tool in getattr(self._settings, tool_class):
                return Classification(tool_class, costly, tool)
        if costly:
            return Classification("reversible", True, tool)
        return Classification(self._settings.unlisted, False, None)

    def class_by_name(self, tool: str) -> ToolClass | None:
        """The class of a tool that the policy lists by name alone. It is asked of every result."""
        found = self.classify(tool, None)
        return found.tool_class if found.rule else None
