"""A scripted agent, not a model, asked to make the integrator faster.

rewrite.py inline   computes the acceleration once a step, in place: the numbers are the same
rewrite.py series   also swaps the sine for a short series, which is close only at small angles
"""

import sys
from pathlib import Path

SINE = {"inline": "sin(angle)", "series": "(angle - angle * angle * angle / 6)"}[sys.argv[1]]
LOOP = f"""\
    half = step / 2
    kick = {SINE} * half
    for _ in range(round(seconds / step)):
        speed -= kick
        angle += speed * step
        kick = {SINE} * half
        speed -= kick
"""

file = Path("pendulum/integrator.py")
source = file.read_text()
file.write_text(source[: source.index("    for _")] + LOOP + source[source.index("    if not") :])
