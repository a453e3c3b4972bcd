from billing import money

VOLUME = [(100, 1500), (25, 750), (10, 250)]
COUPONS = {"WELCOME": 1000, "LOYAL": 500}


def volume_rate(quantity):
    for lim, bps in VOLUME:
        if quantity >= lim:
            return bps
    return 0


def coupon_rate(code):
    txt = (code or "").strip().upper()
    bps = COUPONS.get(txt, 0)
    return bps


def line_total(price: int, quantity: int) -> int:
    amt = price * quantity
    bps = volume_rate(quantity)
    dsc = money.share(amt, bps)
    return amt - dsc


def after_coupon(cents, code):
    bps = coupon_rate(code)
    dsc = min(money.share(cents, bps), 5000)
    res = cents - dsc
    return res
