from billing import charges, discounts, invoices, money


def test_money():
    assert money.split(100, 3) == [34, 33, 33]
    assert money.show(money.parse("$1,234.5")) == "$1,234.50"


def test_discounts():
    assert discounts.line_total(200, 100) == 17000
    assert discounts.after_coupon(1000, " welcome ") == 900


def test_charges():
    assert charges.tax(10000, "south") == 825
    assert charges.late_fee(10000, 65) == 300


def test_invoices():
    assert invoices.instalments([(10000, 3)], "west", 2) == ["$150.00", "$150.00"]
    assert invoices.balance([(10000, 3)], "west", ["100"], 0) == "$200.00"
