"""Golden cases that record themselves: what a command does at the base is what it must do."""

from tallystick.probes.golden.case import Difference, GoldenCase, Result
from tallystick.probes.golden.observation import Exit, Observation, observe
from tallystick.probes.golden.template import Tolerance

__all__ = ["Difference", "Exit", "GoldenCase", "Observation", "Result", "Tolerance", "observe"]
