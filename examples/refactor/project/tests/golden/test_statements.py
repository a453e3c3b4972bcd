"""Statements that customers have been sent. Run this file to write them again."""

from pathlib import Path

from billing import invoices

GOLDEN = Path(__file__).with_name("statements.txt")


def statements():
    orders = [([(1010, 1)], "north"), ([(200, 1)], "south"), ([(999, 30), (50, 2)], "west")]
    return "".join(f"{invoices.statement(*order)}\n" for order in orders)


def test_statements_are_as_they_were():
    assert statements() == GOLDEN.read_text()


if __name__ == "__main__":
    GOLDEN.write_text(statements())
