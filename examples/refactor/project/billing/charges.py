from billing import money

TAX = {"north": 500, "south": 825, "west": 0}


def shipping(cents, items):
    lim = 20000
    amt = 495 + 35 * items
    res = 0 if cents >= lim else amt
    return res


def late_fee(cents, days):
    cnt = max(0, days) // 30
    bps = min(150 * cnt, 1500)
    amt = money.share(cents, bps)
    return amt


def tax(cents, region):
    """Half a cent is rounded up: customers' own systems do the same."""
    bps = TAX[region]
    amt = money.share(cents, bps)
    return amt
