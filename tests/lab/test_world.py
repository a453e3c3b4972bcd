import math
from pathlib import Path
from random import Random

import numpy as np
import pytest

from tallystick.lab.faults import Fault, FaultGenerator
from tallystick.lab.world import load_world, shipped_world
from tallystick.ledger.errors import UsageError
from tests.lab.support import measured, world


def test_a_file_changes_only_the_keys_that_it_names(tmp_path):
    path = tmp_path / "world.toml"
    path.write_bytes("[forks]\r\ncure = 0.3\r\n[checks]\r\ncost = 20\r\n".encode("utf-16"))
    assert load_world(path) == shipped_world().changed(forks={"cure": 0.3}, checks={"cost": 20})
    path.write_text('base = "hopeful"\n[forks]\ncure = 0.3\n')
    assert load_world(path) == world(forks={"cure": 0.3})
    assert load_world(Path("hopeful")) == world() != shipped_world()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[forks]\n\ncures = 0.3", "line 3: unknown key forks.cures; did you mean cure?"),
        ("[forks]\ncure = 1.3", "line 2: forks.cure: Input should be less than or equal to 1"),
        ("[forks]\ncure = nan", "line 2: forks.cure"),
        ("[work]\nstretch = 7", "stretch must divide steps"),
        ("forks = 3", "line 1: forks"),
        ("[weather]\nrain = 1", "unknown key weather"),
        ('base = "kind"', "line 1: base: Input should be 'measured' or 'hopeful'"),
        ("[base]", "line 1: base"),
        ("[forks", "not TOML"),
    ],
)
def test_a_bad_world_is_refused_with_its_line(tmp_path, text, message):
    path = tmp_path / "world.toml"
    path.write_text(text)
    with pytest.raises(UsageError) as refusal:
        load_world(path)
    assert str(path) in str(refusal.value)
    assert message in str(refusal.value)


def test_a_signal_better_than_its_silent_faults_allow_is_refused():
    with pytest.raises(UsageError, match="50% of drifts silent"):
        FaultGenerator(world(signal={"auroc": 0.95, "silent": 0.5}))


@pytest.mark.parametrize("tilted", [False, True])
def test_faults_come_at_the_stated_rates_once_weighted(tilted):
    generator, chance = FaultGenerator(world(signal={"auroc": 0.5}), tilted=tilted), Random(1)
    draws = [generator.faults(chance, 10, 25) for _ in range(20_000)]

    def mean(counts):
        return np.mean([weight * sum(map(counts, faults)) for faults, weight in draws])

    assert np.mean([weight for _, weight in draws]) == pytest.approx(1, abs=0.01)
    assert mean(lambda fault: 1) == pytest.approx(0.27 / 2, rel=0.05)
    assert mean(lambda fault: not fault.visible) == pytest.approx(0.15 * 0.27 / 2, rel=0.12)
    assert mean(lambda fault: fault.stealth > 2) == pytest.approx(0.27 / 2 / math.e**2, rel=0.12)
    assert all(100 <= fault.onset < 250 for faults, _ in draws for fault in faults)


@pytest.mark.parametrize(
    ("catastrophe", "visible", "age", "chance"),
    [(False, True, 1, 0.7), (True, True, 1, 0.9), (False, True, 150, 0.35), (True, False, 1, 0)],
)
def test_a_check_catches_with_the_stated_chance(catastrophe, visible, age, chance):
    generator, luck = FaultGenerator(world(signal={"auroc": 0.5})), Random(2)
    faults = [Fault(catastrophe, 0, visible, True, luck.expovariate(1), 0, 0) for _ in range(5000)]
    generator.check(faults, age)
    assert np.mean([fault.found for fault in faults]) == pytest.approx(chance, abs=0.025)


@pytest.mark.parametrize(("seconds", "found"), [(1, 0), (5, 77), (30, 89), (60, 89)])
def test_the_measured_worlds_searches_find_what_the_probe_did_of_111_bugs(seconds, found):
    of_world = measured(faults={"drifts": 2, "catastrophes": 0})
    generator, chance = FaultGenerator(of_world), Random(3)
    faults = [fault for _ in range(2000) for fault in generator.faults(chance, 0, 8)[0]]
    generator.check(faults, 40, of_world.checks.search(seconds))
    assert np.mean([fault.found for fault in faults]) == pytest.approx(found / 111, abs=0.025)


def test_a_second_attempt_in_the_measured_world_is_no_better_than_a_first_and_rarely_cures():
    of_world = measured()
    generator, chance, forks = FaultGenerator(of_world), Random(4), of_world.forks
    first, second = np.zeros((2, 8000), dtype=bool)
    for index in range(len(first)):
        faults, _ = generator.faults(chance, 0, 8)
        kept = [fault for fault in faults if fault.survives_redo(forks.cure)]
        first[index] = bool(faults)
        second[index] = bool(kept + generator.faults(chance, 0, 8, forks.fresh)[0])
    assert (first.mean(), second.mean()) == pytest.approx((0.25, 0.25), abs=0.015)
    assert 1 - second[first].mean() == pytest.approx(0.21, abs=0.03)
