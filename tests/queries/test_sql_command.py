import csv
import io
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest

from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.queries.catalog import VIEWS
from tallystick.queries.database import Database
from tallystick.queries.sandbox import Limits, QueryError
from tests.support import Cli, event


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    """No test here changes the ledger, so it is written and projected once."""
    cli = Cli(tmp_path_factory.mktemp("sql") / "ledger")
    cli.append(
        [
            event("usage.recorded", usd=0.1, input_tokens=3),
            event("usage.recorded", "another", usd=0.2),
        ]
    )
    return cli


@pytest.fixture(scope="module")
def database(cli):
    with closing(SqliteLog(cli.ledger)) as log, Database(log) as database:
        yield database


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.parquet")}


def test_json_keeps_numbers_as_numbers(cli):
    assert cli.sql(
        "select sum(usd) usd, sum(input_tokens) tokens, 1.50 exact, 'nan'::double nan, "
        "timestamptz '2026-03-01 09:00:00+09' as moment, interval 90 second as span, "
        "{'a': [1.5, null]} nested from RUNS; -- the end"
    ) == [
        {
            "usd": 0.3,
            "tokens": 3,
            "exact": 1.5,
            "nan": None,
            "moment": "2026-03-01T00:00:00Z",
            "span": 90,
            "nested": {"a": [1.5, None]},
        }
    ]
    assert cli.sql("from runs where false") == []
    assert [row["name"] for row in cli.sql("show tables")] == VIEWS


def test_money_adds_up_exactly_in_a_frame_too(database):
    assert database.frame("select sum(usd) from spend").item() == 0.3


def test_explain_shows_a_plan_line_by_line(cli):
    plan = cli("sql", "EXPLAIN analyze select count(*) from entries where run = 'r'").out
    assert "Total Time" in plan
    assert "\\n" not in plan


def test_a_table_lines_up_and_cannot_drive_the_terminal(cli):
    out = cli("sql", "select * from (values ('a' || chr(27) || '[2J', 5), (null, 100)) t(x, n)").out
    assert out.splitlines() == ["x           n", "--------  ---", "a\\x1b[2J    5", "NULL      100"]


def test_csv_cannot_run_as_a_formula(cli):
    hostile = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "a;=1", "a\n=1"]
    values = ", ".join(f"('{text}', -1.5)" for text in hostile)
    out = cli("sql", f'from (values {values}) t("=name", n)', "--format", "csv").out
    header, *rows = csv.reader(io.StringIO(out, newline=""))
    assert header == ["'=name", "n"]
    assert [text.replace("'", "") for text, _ in rows] == hostile
    assert {number for _, number in rows} == {"-1.5"}
    for delimiter in ",;\t":
        cells = [
            c for row in csv.reader(io.StringIO(out, newline=""), delimiter=delimiter) for c in row
        ]
        assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "@", "\uff1d"))] == []


def test_parquet_needs_neither_pyarrow_nor_the_detectors(cli):
    program = (
        "import sys; sys.modules.update(pyarrow=None, pandas=None, river=None);"
        "from tallystick.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    query = "select sum(input_tokens) n, interval 1 day span from runs"
    words = cli.words(["sql", query, "--format", "parquet"])
    data = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, check=True)
    frame = pl.read_parquet(data.stdout)
    assert (frame.schema["n"], frame.row(0)) == (pl.Int64, (3, timedelta(days=1)))


def test_a_query_can_neither_write_nor_read_other_files(cli, database, tmp_path):
    (tmp_path / "outside.csv").write_text("private\n")
    before = everything_in(cli.ledger)
    [readable] = database.frame("select unnest(current_setting('allowed_paths')) limit 1")[:, 0]
    others = [path for path in cli.ledger.iterdir() if path.is_file()]
    for sql in [
        *(f"from read_blob('{path}')" for path in others),
        f"from '{tmp_path}/outside.csv'",
        f"from read_text('{cli.ledger}/cache/segments/../../../outside.csv')",
        f"from glob('{tmp_path}/*')",
        f"copy (select 1) to '{readable}'",
        f"with a as (copy (select 1) to '{readable}') select 1",
        f"select 1; copy (select 1) to '{tmp_path}/made.csv'",
        f"attach '{tmp_path}/made.db'",
        f"from enable_logging(storage = 'file', storage_path = '{tmp_path}/made.csv')",
        "set enable_external_access = true",
        f"explain analyze copy (select 1) to '{readable}'",
        f"explain analyze from '{tmp_path}/outside.csv'",
        "drop view runs",
        "",
        "select '\0'",
    ]:
        with pytest.raises(QueryError):
            database.frame(sql)
    assert everything_in(cli.ledger) == before
    assert not list(tmp_path.glob("made*"))


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["select nope from runs"], 2, '"nope" not found'),
        (["from rnus"], 2, "the views are actions, audits"),
        (["select error('on purpose')"], 2, "on purpose"),
        (
            ["select sum(hash(range)) from range(10000000000000)", "--max-seconds", 0.2],
            1,
            "0.2 seconds",
        ),
        (["from range(1000000000)", "--max-megabytes", 30], 1, "30 MB"),
    ],
)
def test_a_query_that_fails_says_why(cli, words, code, message):
    result = cli("sql", *words, code=code)
    assert message in result.err
    assert (result.out, "CREATE TABLE" in result.err) == ("", False)


def test_an_answer_says_when_rows_were_left_out(database):
    with database.answer("from range(3)", Limits(rows=2)) as answer:
        assert (list(answer), answer.truncated) == ([(0,), (1,)], True)
    with database.answer("from range(2)", Limits(rows=2)) as answer:
        assert not answer.truncated
