import io

import pytest
from openpyxl import Workbook

from tallystick.importers.verdict_table import read_table
from tallystick.importers.verdicts import read_verdict
from tallystick.ledger.errors import InputError, UsageError
from tests.support import event, ndjson

SOURCES = {"a": "/logs/x/1.json", "b": "/logs/y/1.json", "café": "/logs/y/11.json.gz", "=7": None}
TABLES = {
    "plain": "run,wrong\na,1\ncafé,0\nb,\n",
    "semicolons and decimal commas": "run;note;wrong\na;x,y;1,0\ncafé;;0,0\nb;;\n",
    "tabs": "wrong\trun\nyes\ta\nNo\tcafé\n\tb\n",
    "a title": "sep=;\nAudit, March\n\n Run ; WRONG \n\n a ; TRUE \n;\ncafé;FALSE\nb;N/A",
    "quotes": '"run", "wrong"\r\n"a", "WAHR"\r\n"run","wrong"\r\n"café", "falsch"\r\n',
}


def read(data, sheet=None):
    rows = read_table(data, ["run", "wrong"], sheet)
    verdicts = (read_verdict(row.line, *row.values) for row in rows)
    return {verdict.name: verdict.wrong for verdict in verdicts if verdict}


def workbook(**sheets):
    book, buffer = Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_reads_the_same_however_it_was_saved(table, encoding):
    assert read(TABLES[table].encode(encoding)) == {"a": True, "café": False}


def test_a_workbook_is_read_from_the_sheet_with_the_columns():
    rows = [["Audit"], [], [None, "Run", "Wrong"], [None, 7.0, True], [None, "b", 0], [None, "c"]]
    assert read(workbook(notes=[["x"]], audit=rows)) == {"7": True, "b": False}
    with pytest.raises(UsageError, match="--sheet"):
        read(workbook(one=rows, two=rows))
    assert read(workbook(one=rows[:4], two=rows), "one") == {"7": True}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"run,bad\na,1", "no column 'wrong'; the columns are: run, bad"),
        (b"", "no column"),
        (b"run,wrong,wrong\na,1,0", "2 columns are named"),
        (b'run,wrong,note\na,1,"open\nb,1,x', "never closed"),
        (b"run,wrong\na,0.5", "cannot tell from '0.5'"),
        (b"run,wrong\n,1", "names no run"),
        (b"PK\x03\x04 and no more", "damaged"),
        (workbook(s=[["run", "wrong"], ["a", "=1=1"]]), "cannot tell from '=1=1'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unclear_is_named(data, cause):
    with pytest.raises((InputError, UsageError), match=cause):
        read(data)


@pytest.mark.parametrize(
    ("separator", "cells", "minutes"),
    [
        (";", ["2,5", "0.250"], [2.5, 0.25]),
        (";", ["1,250", "2,5"], ["1250 or 1,25", 2.5]),
        (";", ["1.250", "2,5"], ["1250 or 1.25", 2.5]),
        (";", ["12.125", "3"], ["12125 or 12.1250", 3]),
        (",", ["1.250", '"2,5"'], ["1250 or 1.25", 2.5]),
        ("\t", ["1.250", "2.5"], [1.25, 2.5]),
        (",", ["1.250", "3"], [1.25, 3]),
    ],
)
def test_minutes_that_could_be_thousands_are_refused(cli, tmp_path, separator, cells, minutes):
    cli("import", "-", stdin=ndjson([event("run.started", run=run) for run in "ab"]).encode())
    rows = [("run", "wrong", "min"), *zip("ab", "11", cells, strict=True)]
    (table := tmp_path / "t.csv").write_text("\n".join(map(separator.join, rows)))
    refusals = [value for value in minutes if isinstance(value, str)]
    columns = ("--run-column", "run", "--wrong-column", "wrong", "--minutes-column", "min")
    said = cli("verdicts", table, *columns, code=len(refusals)).err
    assert all(f"line 2: {cells[0]} minutes could be {value};" in said for value in refusals)
    spent = cli.sql("select human_minutes::double as m from spend order by run")
    assert [row["m"] for row in spent] == minutes[len(refusals) :]


@pytest.fixture
def judge(cli):
    for run, source in SOURCES.items():
        cli.append([event("run.started", run, source=source)])

    def judge(rows, *words, code=0):
        columns = ("--run-column", "run", "--wrong-column", "wrong")
        return cli("verdicts", "-", *columns, *words, stdin="run,wrong\n" + rows, code=code)

    return judge


def standing(cli):
    return {
        r["run"]: r["wrong"] for r in cli.sql("select run, wrong from runs where wrong notnull")
    }


def test_a_run_is_named_by_id_or_by_whole_parts_of_its_source(cli, judge):
    result = judge("x\\1.json,1\n./11.json,0\n'=7,1\n1.json,1\n.json,1\nb,1,0\n", code=1)
    assert standing(cli) == {"a": True, "café": False, "=7": True}
    assert "line 5: '1.json' matches 2 runs" in result.err
    assert "line 6: '.json' matches no run" in result.err
    assert "line 7: it has 3 cells" in result.err


def test_a_repeat_adds_nothing_but_a_change_back_stands(cli, judge):
    for word, new in [("yes", 1), ("yes", 0), ("no", 1), ("yes", 1), ("", 0), ("yes", 0)]:
        assert f"New verdicts: {new}." in judge(f"a,{word}\n").out
    assert standing(cli) == {"a": True}
    assert "New verdicts: 1." in judge("a,yes\n", "--reviewer", "second opinion").out
    assert "New verdicts: 0." in judge("a,yes\n").out


def test_a_run_in_two_fleets_needs_the_fleet(cli, judge):
    cli.append([event("run.started", "a", fleet="other")])
    assert "--fleet" in judge("a,1\n", code=1).err
    judge("a,1\n", "--fleet", "other")
    assert cli.sql("select fleet from runs where wrong") == [{"fleet": "other"}]
    assert "no fleet" in judge("a,1\n", "--fleet", "typo", code=1).err


def test_a_name_matches_exactly_or_else_in_another_unicode_form(cli, judge):
    cli.append([event("run.started", run) for run in ("n\u00e9", "ne\u0301")])
    cli.append([event("run.started", "mac", source="/logs/e\u0301te\u0301.json")])
    judge("cafe\u0301,1\nn\u00e9,1\nne\u0301,0\n\u00e9t\u00e9.json,0\n")
    assert standing(cli) == {"café": True, "n\u00e9": True, "ne\u0301": False, "mac": False}


def test_a_verdict_that_came_before_its_run_is_not_taken_for_a_repeat(cli, judge):
    cli.append([event("verdict.given", "late", wrong=True, basis="audit", by="ada")])
    cli.append([event("run.started", "late")])
    assert "New verdicts: 1." in judge("late,yes\n", "--reviewer", "ada").out
    assert standing(cli) == {"late": True}
