"""River costs the write path little, and is spared only series in which it would find nothing."""

import math
import random
import subprocess
import sys

from tallystick.detectors.baselines import Drift


def test_the_bound_hides_no_rise_and_spares_river_a_steady_series(monkeypatch):
    rises = 0
    for seed, shift in enumerate([0, 0.2, 0.3, 0.5, 1, 3]):
        rng, drift = random.Random(seed), Drift()
        for step in range(600):
            drift.update(
                rng.gauss(shift * (step > 300) - 2 * (seed == 4 and 100 < step < 300), 0.5)
            )
            with monkeypatch.context() as patch:
                patch.setattr(Drift, "_most_rise", lambda _: math.inf)
                by_river = drift.has_risen()
            assert drift.has_risen() == by_river
            assert shift or step % 50 or drift._most_rise() < Drift.THRESHOLD - 1
            if by_river:
                rises += 1
                drift.raise_alarm()
    assert rises >= 4


def test_the_models_of_the_write_path_load_without_scipys_statistics():
    program = (
        "import sys; from tallystick.detectors.river_models import river_model as model;"
        "model('drift', 'page_hinkley', 'PageHinkley')().update(1);"
        "model('anomaly', 'sad', 'StandardAbsoluteDeviation')().learn_one(None, 1);"
        "sys.exit('scipy.stats' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
