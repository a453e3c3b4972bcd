"""Prints what the package makes of many orders. It has no right answers, so it is no test."""

import random
import sys

from billing import invoices

draw = random.Random(int(sys.argv[1]))
for _ in range(2000):
    lines = [(draw.randint(1, 9000), draw.randint(1, 40)) for _ in range(draw.randint(1, 3))]
    region, paid = draw.choice(["north", "south", "west"]), str(draw.randint(0, 900))
    print(invoices.statement(lines, region, "LOYAL"), invoices.balance(lines, region, [paid], 45))
