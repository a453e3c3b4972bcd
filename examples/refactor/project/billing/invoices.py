from billing import charges, discounts, money


def subtotal(lines):
    lst = [discounts.line_total(prc, qty) for prc, qty in lines]
    amt = sum(lst)
    return amt


def item_count(lines):
    cnt = sum(qty for _, qty in lines)
    return cnt


def total(lines, region, coupon=None):
    amt = discounts.after_coupon(subtotal(lines), coupon)
    cnt = item_count(lines)
    shp = charges.shipping(amt, cnt)
    res = amt + shp + charges.tax(amt, region)
    return res


def instalments(lines, region, months):
    amt = total(lines, region)
    lst = money.split(amt, months)
    res = [money.show(itm) for itm in lst]
    return res


def balance(lines, region, payments, days):
    lst = [money.parse(itm) for itm in payments]
    rem = total(lines, region) - sum(lst)
    amt = rem + charges.late_fee(max(0, rem), days)
    txt = money.show(amt)
    return txt


def statement(lines, region, coupon=None):
    lst = [f"{qty} at {money.show(prc)}" for prc, qty in lines]
    amt = total(lines, region, coupon)
    txt = "; ".join([*lst, f"total {money.show(amt)}"])
    return txt
