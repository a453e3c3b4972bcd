"""The report's period, and whole results of SQL, over HTTP."""

import csv
import io

import polars as pl

from tests.server.support import bearer
from tests.support import event

MANY = "SELECT fleet, '=1+1' AS text, range AS n FROM runs, range(12000) ORDER BY n"


def test_a_token_gets_the_report_and_the_downloads_of_its_own_fleets(server):
    for fleet in ("ours", "theirs"):
        days = [
            event("usage.recorded", fleet=fleet, usd=n, at=f"2026-03-0{n}T12:00Z") for n in (1, 2)
        ]
        server.post([event("run.started", fleet=fleet, agent=fleet), *days])
    token = server.token("ann", "reviewer", "ours")

    asked = {"since": "2026-03-02", "until": "2026-03-03", "by": "agent"}
    report = server.get("/v1/report", token, **asked)
    words = [f"--{name}={value}" for name, value in asked.items()]
    assert report == server.local("report", "--fleet=ours", "--format=json", *words).json()
    [group] = report["fleets"][0]["groups"]
    assert (group["name"], group["usd"], group["previous"]["usd"]) == ("ours", 2, 1)
    assert "until: 'soon' is not" in server.get("/v1/report", token, 400, until="soon")["error"]

    def download(form, query=MANY):
        body = {"query": query, "format": form}
        return server.http.post("/v1/sql", json=body, headers=bearer(token))

    rows = list(csv.reader(io.StringIO(download("csv").text)))
    assert (len(rows), rows[-1]) == (12_001, ["ours", "'=1+1", "11999"])
    frame = pl.read_parquet(download("parquet").content)
    assert (len(frame), frame.row(-1)) == (12_000, ("ours", "=1+1", 11999))
    refused = download("csv", f"FROM read_blob('{server.location}/keys.json')")
    assert (refused.status_code, "no other file" in refused.text) == (400, True)
