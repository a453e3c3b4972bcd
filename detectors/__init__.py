"""Detectors, and the risk score that their signals add up to.

The names here are what a detector of your own needs. See docs/detectors.md.
"""

from tallystick.detectors.detector import Context, Detector, Event, Run
from tallystick.detectors.evidence import Evidence, Signal
from tallystick.ledger.entry import Entry

__all__ = ["Context", "Detector", "Entry", "Event", "Evidence", "Run", "Signal"]
