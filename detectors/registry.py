"""The one list of the shipped detectors. They extract and observe in this order."""

from tallystick.detectors.detector import Detector
from tallystick.detectors.model import RiskModel
from tallystick.detectors.signals.agent_drift import AgentDrift
from tallystick.detectors.signals.checks import Checks
from tallystick.detectors.signals.claims import Claims
from tallystick.detectors.signals.conduct import Conduct
from tallystick.detectors.signals.effort import Effort
from tallystick.detectors.signals.findings import Findings
from tallystick.detectors.signals.incidents import Incidents
from tallystick.detectors.signals.opinions import Opinions
from tallystick.detectors.signals.own import OwnSignals
from tallystick.detectors.signals.precedents import Precedents
from tallystick.detectors.signals.provenance import Provenance
from tallystick.detectors.signals.spikes import Spikes
from tallystick.detectors.signals.token_drift import TokenDrift

DETECTORS: tuple[type[Detector], ...] = (
    Conduct,
    Checks,
    Findings,
    Claims,
    Effort,
    Provenance,
    Precedents,
    Spikes,
    TokenDrift,
    OwnSignals,
    Incidents,
    AgentDrift,
    Opinions,
    RiskModel,
)

SIGNALS = {name: signal for detector in DETECTORS for name, signal in detector.signals.items()}
OBSERVERS = {
    kind: [detector.name for detector in DETECTORS if kind in detector.observes]
    for observer in DETECTORS
    for kind in observer.observes
}
"""For each type of entry, the detectors that observe it."""
LEARNERS = {
    kind: [d.name for d in DETECTORS if kind in d.observes and d.learn is not Detector.learn]
    for kind in OBSERVERS
}
"""Those of them that have a `learn` of their own."""
