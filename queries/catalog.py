"""The views, over one snapshot. Each is created when a query first names it.

Every file in sql/staging/ and sql/views/ creates the thing that it is named for. Those that
create a table are computed once a snapshot.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import orjson

from tallystick.ledger.runs import REVIEWS
from tallystick.queries.engine import (
    SQL,
    Parameters,
    fetch_rows,
    open_engine,
    quote,
    read_parquet,
    read_sql,
)
from tallystick.queries.estimator import summarise
from tallystick.queries.sample import Sample, Sensitivity, Stratum
from tallystick.queries.snapshot import Snapshot

VIEWS = sorted(path.stem for path in (SQL / "views").glob("*.sql"))
CONTENT_VIEWS = frozenset({"contents", "actions"})
"""The views that hold content, which is projected only for a query that reads one of them."""

_STAGING = frozenset(f"staging.{path.stem}" for path in (SQL / "staging").glob("*.sql"))
_SOURCE = re.compile(r"\b(?:FROM|JOIN)\s+([\w.]+)")
_WORD = re.compile(r"(?:staging\.|segments\.)?\w+")
_NOT_A_VIEW = re.compile(r"^\s*--.*|\bas +\w+", re.MULTILINE)
_LISTS_VIEWS = re.compile(r"\b(show|information_schema|(duckdb|pg|sqlite)_\w+)\b", re.IGNORECASE)
_IN_PERIOD = """WITH members AS (
    SELECT fleet, run, 0 AS grp FROM staging.runs
    WHERE coalesce(delivered_at >= ?::TIMESTAMPTZ, true)
        AND coalesce(delivered_at < ?::TIMESTAMPTZ, true)
)
"""
_ANY_OF_TYPE = "SELECT 1 FROM segments.milestones WHERE type = ? LIMIT 1"
_EMPTY_WITHOUT = {
    "staging.predictions": ("opinion.given", "fleet TEXT, run TEXT, opined BOOL, predicted DOUBLE"),
    "staging.top_ups": (
        "audit.widened",
        'fleet TEXT, run TEXT, base DOUBLE, first_reach DOUBLE, "position" DOUBLE, '
        "raised_seq BIGINT, raised_probability DOUBLE, raised_drawn BOOL",
    ),
}
"""Tables that need an entry of a type that most ledgers lack, and that are slow to plan."""
_TRUE_TIME = "staging.true_time"
_NO_CONTENT = """(
    SELECT '' AS fleet, 0::BIGINT AS seq, '' AS run, '' AS id, '' AS type,
        '{}' AS content, '' AS exact, '' AS command, '' AS text
    WHERE false
)"""


def names_in(sql: str) -> set[str]:
    """Every word of a query that could name a view. One too many costs only time."""
    return set(_WORD.findall(_NOT_A_VIEW.sub("", sql.lower())))


def sources_in(sql: str) -> set[str]:
    """What one of Tallystick's own statements reads: each name after a FROM or JOIN."""
    named = {name for name in _SOURCE.findall(sql) if "." in name or f"{name} AS (" not in sql}
    return named | {_TRUE_TIME} if f"{_TRUE_TIME}(" in sql and "CREATE MACRO" not in sql else named


class Catalog:
    """A DuckDB connection with the views over one snapshot."""

    def __init__(
        self,
        snapshot: Snapshot,
        contents: Sequence[Path] = (),
        damaged_contents: Mapping[str, str] | None = None,
        *,
        until: int | None = None,
    ) -> None:
        """`until` is the last `seq` that counts, in the views that read entries and no rollup."""
        self._until = until
        self._snapshot = snapshot
        self._contents = contents
        self._damaged_contents = damaged_contents or {}
        self._created: set[str] = set()

    @cached_property
    def engine(self) -> duckdb.DuckDBPyConnection:
        """The connection. It is opened late, since a user's query has a catalog of its own."""
        reviews = f"CREATE MACRO staging.review_types() AS {sorted(REVIEWS)}"
        return open_engine().execute(read_sql("schemas")).execute(reviews)

    def close(self) -> None:
        if "engine" in vars(self):
            self.engine.close()

    @property
    def files(self) -> list[Path]:
        return [*(path for part in self._snapshot.files.values() for path in part), *self._contents]

    @property
    def views(self) -> list[str]:
        """The views that have been created."""
        return [name for name in VIEWS if name in self._created]

    def missing_from(self, view: str) -> dict[str, str]:
        """The damaged fleets whose rows the view lacks, with the reason."""
        return {
            **(self._damaged_contents if view in CONTENT_VIEWS else {}),
            **self._snapshot.damaged,
        }

    def prepare(self, sql: str) -> None:
        """Create whatever the query may read."""
        for name in [*sorted(names_in(sql)), *(VIEWS if _LISTS_VIEWS.search(sql) else ())]:
            self._create(name)

    def rows(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        self.prepare(sql)
        return fetch_rows(self.engine, sql, parameters)

    @cached_property
    def samples(self) -> dict[str, Sample]:
        return self.samples_between(None, None)

    def samples_between(self, since: datetime | None, until: datetime | None) -> dict[str, Sample]:
        """Each fleet's audits of the runs delivered in a period."""
        strata = defaultdict(list)
        for row in self.rows(_IN_PERIOD + read_sql("audit/strata"), [since, until]):
            del row["grp"]
            strata[row.pop("fleet")].append(Stratum.of_row(row))
        return {
            row["fleet"]: Sample(
                strata[row["fleet"]],
                Sensitivity(
                    row["declared_sensitivity"], row["canaries_judged"], row["canaries_caught"]
                ),
            )
            for row in self.rows("FROM staging.fleets ORDER BY fleet")
        }

    def _create(self, name: str) -> None:
        if name in self._created:
            return
        schema, _, stem = name.rpartition(".")
        if name in _EMPTY_WITHOUT and not self.rows(_ANY_OF_TYPE, [_EMPTY_WITHOUT[name][0]]):
            self.engine.execute(f"CREATE TABLE {name} ({_EMPTY_WITHOUT[name][1]})")
        elif name == _TRUE_TIME and not self._has_leaps():
            self.engine.execute(f"CREATE MACRO {name}(in_fleet, at_seq, written) AS written")
        elif name in VIEWS or name in _STAGING:
            statement = read_sql(f"{schema or 'views'}/{stem}")
            for source in sorted(sources_in(statement)):
                self._create(source)
            self.engine.execute(statement)
        elif name == "staging.estimates":
            self._create_estimates()
        elif name in ("staging.judge_fits", "staging.held_out"):
            self._create_calibration()
        elif name == "segments.heads":
            rows = [{"fleet": head.fleet, "entries": head.size} for head in self._snapshot.heads]
            self._create_table(name, {"fleet": "VARCHAR", "entries": "BIGINT"}, rows)
        elif name == "segments.contents":
            source = read_parquet(self._contents) if self._contents else _NO_CONTENT
            self.engine.execute(f"CREATE VIEW {name} AS FROM {source} WHERE {self._sound(stem)}")
        elif schema == "segments" and stem in self._snapshot.files:
            # Milestones are few and most views read them, so their files are opened once.
            kind = "TABLE" if stem == "milestones" else "VIEW"
            source = f"{read_parquet(self._snapshot.files[stem])} WHERE {self._sound(stem)}"
            if self._until is not None and stem in ("entries", "milestones"):
                source += f" AND seq <= {self._until}"
            self.engine.execute(f"CREATE {kind} {name} AS FROM {source}")
        self._created.add(name)

    def _has_leaps(self) -> bool:
        stepped = self.rows(_ANY_OF_TYPE, ["clock.stepped"])
        return bool(stepped and self.rows("SELECT 1 FROM staging.leaps LIMIT 1"))

    def _sound(self, view: str) -> str:
        """The condition that leaves out damaged fleets, with which the others share their files."""
        damaged = self.missing_from(view)
        return f"fleet NOT IN ({', '.join(map(quote, damaged))})" if damaged else "true"

    def _create_estimates(self) -> None:
        rows = [
            {"fleet": fleet, "sensitivity": sample.sensitivity.value, **summarise([sample])}
            for fleet, sample in self.samples.items()
        ]
        counts = ("delivered", "judged", "found", "audited", "pending", "unsampled", "low", "high")
        types = {"fleet": "VARCHAR", "sensitivity": "DOUBLE", "estimate": "DOUBLE"}
        self._create_table("staging.estimates", types | dict.fromkeys(counts, "BIGINT"), rows)

    def _create_calibration(self) -> None:
        from tallystick.queries.calibration import calibrate

        judges, held_out = calibrate(self.rows(read_sql("audit/calibration")))
        terms = dict.fromkeys(("intercept", "slope", "shift"), "DOUBLE")
        fits = {"fleet": "VARCHAR", "judge": "VARCHAR"} | terms
        chances = {"fleet": "VARCHAR", "run": "VARCHAR", "held_out": "DOUBLE"}
        self._create_table("staging.judge_fits", fits, judges)
        self._create_table("staging.held_out", chances, held_out)
        self._created |= {"staging.judge_fits", "staging.held_out"}

    def _create_table(self, name: str, types: dict[str, str], rows: list[dict[str, Any]]) -> None:
        self.engine.execute(
            f"CREATE TABLE {name} AS SELECT unnest(from_json(?, ?), recursive := true)",
            [orjson.dumps(rows).decode(), orjson.dumps([types]).decode()],
        )
