"""Prints angles for the reference checks. The reference code is a slow, trusted Runge-Kutta.

angles.py swings job|reference       after three fixed swings, by the job's code or by this
angles.py trajectory job|reference   at each time in the job's results so far
"""

import sys
from math import sin
from pathlib import Path


def runge_kutta(angle, speed, seconds, step):
    for _ in range(round(seconds / step)):
        a1, s1 = speed, -sin(angle)
        a2, s2 = speed + s1 * step / 2, -sin(angle + a1 * step / 2)
        a3, s3 = speed + s2 * step / 2, -sin(angle + a2 * step / 2)
        a4, s4 = speed + s3 * step, -sin(angle + a3 * step)
        angle += (a1 + 2 * a2 + 2 * a3 + a4) * step / 6
        speed += (s1 + 2 * s2 + 2 * s3 + s4) * step / 6
    return angle, speed


def swings(advance):
    for angle in (0.1, 1.0, 2.0):
        print(advance(angle, 0.0, 10, 0.001)[0])


def trajectory(by_reference):
    file = Path("results/angles.csv")
    rows = [line.split(",") for line in file.read_text().splitlines()] if file.exists() else []
    angle, speed, then = 1.0, 0.0, 0.0
    print(angle)
    for now, found in rows:
        if by_reference:
            angle, speed = runge_kutta(angle, speed, float(now) - then, 0.02)
            then = float(now)
        print(angle if by_reference else found)


match sys.argv[1:]:
    case ["swings", "job"]:
        from pendulum.integrator import advance

        swings(advance)
    case ["swings", "reference"]:
        swings(runge_kutta)
    case ["trajectory", source]:
        trajectory(source == "reference")
