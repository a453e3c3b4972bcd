from math import cos, pi

from pendulum.integrator import advance
from pytest import approx


def test_a_pendulum_at_rest_stays_there():
    assert advance(0.0, 0.0, 1, 0.01) == (0.0, 0.0)


def test_a_small_swing_returns_after_two_pi():
    assert advance(0.01, 0.0, 2 * pi, 0.001)[0] == approx(0.01, rel=1e-4)


def test_energy_is_kept():
    angle, speed = advance(0.2, 0.0, 10, 0.001)
    assert speed**2 / 2 - cos(angle) == approx(-cos(0.2), abs=1e-5)
