"""What the console, the report route and the metrics read. It runs in a `Reader`."""

import json
import time
from collections import Counter
from typing import Any

from tallystick.ledger.errors import DamagedFleetError, UsageError
from tallystick.ledger.reader import LogReader
from tallystick.ledger.times import now
from tallystick.operations.digest import build_digest
from tallystick.queries.audit import find_ticket
from tallystick.queries.catalog import VIEWS
from tallystick.queries.certificate import watched_bounds
from tallystick.queries.database import Database
from tallystick.queries.material import audit_material
from tallystick.queries.period import Grouping, Period, When
from tallystick.render.digest import digest_message
from tallystick.render.plots import plots
from tallystick.render.report import build_report
from tallystick.render.tables import plain
from tallystick.render.trends import describe
from tallystick.server.audit_page import audit_card
from tallystick.server.entries import Row
from tallystick.server.fleet_page import fleet_page
from tallystick.server.inbox_page import inbox_page
from tallystick.server.replies import no_such_fleet
from tallystick.server.run_page import RunPages
from tallystick.streams.client.connection import Connection

_KEPT_SECONDS = 30
_KEPT_PAGES = 64

_OPEN = "state IN ('running', 'paused') AND mode != 'imported'"
_GAUGES = {
    "entries": "SELECT fleet, entries AS value FROM fleets",
    "open_runs": f"SELECT fleet, band, count(*) AS value FROM runs WHERE {_OPEN} GROUP BY ALL",
    "waiting": "SELECT fleet, kind, count(*) AS value FROM inbox GROUP BY ALL",
    "spend_usd": "SELECT fleet, usd AS value FROM fleets WHERE usd IS NOT NULL",
    "budget_used_ratio": "SELECT fleet, resource, coalesce(spent, 0) / cap AS value FROM budgets "
    "WHERE scope = 'fleet' AND cap > 0",
    "silent_errors": "UNPIVOT (SELECT fleet, found, estimate, low, high FROM silent_errors) "
    "ON found, estimate, low, high INTO NAME figure VALUE value",
}


class Views:
    """Answers the server's reads from one database, which it keeps up to date."""

    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger
        self._database = Database(ledger.reader())
        self._runs = RunPages(self._database)
        self._kept: dict[tuple[object, ...], bytes] = {}
        self._kept_for: object = None
        self._sizes: dict[str, int] = {}

    @property
    def damaged(self) -> dict[str, str]:
        return self._database.damaged

    def gauges(self) -> dict[str, list[Row]]:
        self._catch_up()
        return {name: self._database.rows(query) for name, query in _GAUGES.items()}

    def policy(self, fleet: str) -> Row | None:
        self._catch_up()
        if fleet in self.damaged:
            raise DamagedFleetError(self.damaged[fleet])
        return self._database.policy(fleet)

    def digest(self, since: int, console: str) -> Row:
        self._catch_up()
        digest = build_digest(self._database, None, now(), since)
        return {"text": digest_message(digest, console), **digest}

    def page(self, name: str, fleets: frozenset[str] | None, *arguments: object) -> bytes:
        """A page as JSON. It is cached, so any number of people can watch for the cost of one."""
        log, key = self._catch_up(), (name, fleets, *arguments)
        if key not in self._kept:
            page = getattr(_Pages(log, self._database, self._runs, fleets), name)(*arguments)
            if page.get("fleet"):
                # The last entry that the page is sure to have taken in. Its acts say so.
                page["seen"] = self._sizes.get(page["fleet"], 1) - 1
            self._kept[key] = json.dumps(plain(page)).encode()
        return self._kept[key]

    def _catch_up(self) -> LogReader:
        log = self._ledger.reader()
        moment = (log.heads(), time.monotonic() // _KEPT_SECONDS)
        if moment != self._kept_for or len(self._kept) > _KEPT_PAGES:
            self._database.refresh()
            self._kept, self._kept_for = {}, moment
            self._sizes = {head.fleet: head.size for head in moment[0]}
        return log


class _Pages:
    """Each public method is a page. The caller has checked that it may read the fleet it names."""

    def __init__(
        self, log: LogReader, database: Database, runs: RunPages, fleets: frozenset[str] | None
    ) -> None:
        self._log, self._database, self._runs = log, database, runs
        self._fleets = [name for name in database.fleets if fleets is None or name in fleets]
        self._damaged = {
            name: why for name, why in database.damaged.items() if fleets is None or name in fleets
        }

    def _rows(self, sql: str, **parameters: object) -> list[Row]:
        return self._database.rows(sql, parameters)

    def _chosen(self, fleet: str | None) -> str | None:
        """The fleet to show: the one named, or else the sound one that was last at work."""
        fleet = fleet or next(iter([*self._by_activity(), *self._fleets, *self._damaged]), None)
        if fleet in self._damaged:
            raise DamagedFleetError(self._damaged[fleet])
        if fleet is not None and fleet not in self._fleets:
            raise no_such_fleet(fleet)
        return fleet

    def _by_activity(self) -> list[str]:
        rows = self._rows(
            "SELECT fleet FROM staging.runs GROUP BY fleet ORDER BY max(last_event_at) DESC, fleet"
        )
        visible = set(self._fleets)
        return [row["fleet"] for row in rows if row["fleet"] in visible]

    def _frame(self, fleet: str | None) -> Row:
        """What the console shows around every page."""
        waiting = Counter(row["fleet"] for row in self._rows("SELECT fleet FROM inbox"))
        simulated = self._rows(
            "SELECT 1 FROM staging.runs WHERE fleet = $fleet AND 'simulated' IN tags LIMIT 1",
            fleet=fleet,
        )
        gate = (self._database.policy(fleet) or {}).get("gate", {})
        return {
            "fleet": fleet,
            "shadow": gate.get("shadow", False),
            "fleets": [{"fleet": name, "waiting": waiting[name]} for name in self._fleets],
            "damaged": list(self._damaged),
            "simulated": bool(simulated),
        }

    def report(self, fleet: str | None, since: When, until: When, by: str | None) -> Row:
        self._chosen(fleet)
        period, grouping = Period.read(since, until), Grouping.read(by)
        report = build_report(self._database, fleet, period, grouping)
        report["fleets"] = [row for row in report["fleets"] if row["fleet"] in self._fleets]
        if damaged := [row for row in report.pop("damaged", ()) if row["fleet"] in self._damaged]:
            report["damaged"] = damaged
        return report

    def accounting(self, fleet: str | None, since: When, until: When, by: str | None) -> Row:
        """A period that cannot be read is `refused` on the page, where it can be put right."""
        fleet = self._chosen(fleet)
        page = self._frame(fleet) | {"report": None, "views": VIEWS}
        if fleet is None:
            return page
        try:
            report = self.report(fleet, since, until, by)
        except UsageError as error:
            return page | {"refused": str(error)}
        [figures] = report["fleets"]
        said, drawn = describe(report, figures), plots(figures.pop("series"))
        errors = figures["silent_errors"]
        if "period" not in report and errors["audited"] and errors["low"] < errors["high"]:
            # The interval is for one look, and this page is watched.
            errors["watched_high"] = watched_bounds(self._database, fleet)[fleet]
        return page | {"report": figures, "said": said, "plots": drawn}

    def frame(self, fleet: str | None) -> Row:
        """The frame alone, to go around a page that cannot be shown."""
        return self._frame(fleet)

    def search(self, fleet: str | None) -> Row:
        """The page asks `/v1/search` for the rest, when the person does."""
        return self._frame(self._chosen(fleet))

    def fleet(self, fleet: str | None, *arguments: Any) -> Row:
        fleet = self._chosen(fleet)
        page = fleet_page(self._database, self._fleets, fleet, *arguments) if fleet else {}
        return self._frame(fleet) | page

    def run(self, fleet: str, *arguments: Any) -> Row:
        self._chosen(fleet)
        return self._frame(fleet) | self._runs.page(fleet, *arguments)

    def transcript(self, fleet: str, *arguments: Any) -> Row:
        self._chosen(fleet)
        return self._runs.transcript(fleet, *arguments)

    def entry(self, fleet: str, which: int | str) -> Row:
        self._chosen(fleet)
        return self._runs.entry(fleet, which)

    def inbox(self, fleet: str | None, *arguments: Any) -> Row:
        fleet = self._chosen(fleet)
        page = inbox_page(self._database, self._fleets, fleet, *arguments) if fleet else {}
        return self._frame(fleet) | page

    def audit(self, fleet: str, ticket: str, whole: bool) -> Row:
        self._chosen(fleet)
        run = find_ticket(self._database, ticket, fleet)["run"]
        material = audit_material(self._log, self._database, fleet, run)
        return {"run": run} | audit_card(material, whole=whole)
