"""The queries of the console's pages."""

from functools import cache
from pathlib import Path


@cache
def page_sql(name: str) -> str:
    return (Path(__file__).with_name("sql") / f"{name}.sql").read_text(encoding="utf-8")
