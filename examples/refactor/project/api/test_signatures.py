"""What other packages call."""

from inspect import signature

from billing import invoices


def test_public_signatures():
    assert str(signature(invoices.total)) == "(lines, region, coupon=None)"
    assert str(signature(invoices.statement)) == "(lines, region, coupon=None)"
    assert str(signature(invoices.balance)) == "(lines, region, payments, days)"
