"""Two simulated weeks of three teams, for the picture of the Accounting page."""

import random

from tallystick.ledger.times import DAY, MINUTE, format_time, now
from tests.support import event, ndjson

TEAMS = "teams"
_TEAMS = {
    # Runs a day, dollars a run, and the error rates of last week and of this one.
    "billing": (30, 1.1, 0.34, 0.08),
    "search": (20, 0.6, 0.14, 0.15),
    "mobile": (8, 2.0, 0.2, 0.2),
}


def import_weeks(cli, folder):
    rng, events, wrong, start = random.Random(1), [], {}, now() - 15 * DAY
    for team, (daily, usd, *rates) in _TEAMS.items():
        for number in range(15 * daily):
            run, at = f"{team}-{number}", start + rng.randrange(15 * DAY - 20 * MINUTE)
            wrong[run] = rng.random() < rates[at > start + 8 * DAY]
            where = {"fleet": TEAMS, "at": format_time(at)}
            tags = ["simulated", f"team={team}"]
            events += [
                event("run.started", run, agent=f"{team}-bot", tags=tags, **where),
                event("usage.recorded", run, usd=round(rng.expovariate(1 / usd), 4), **where),
                event("run.finished", run, outcome="delivered", **where),
            ]
    (folder / "weeks.jsonl").write_text(ndjson(events))
    (folder / "audit.toml").write_text("[audit]\nrate = 0.5\n")
    cli("import", folder / "weeks.jsonl", "--policy", folder / "audit.toml")
    drawn = cli.sql(f"SELECT run FROM audits WHERE drawn AND fleet = '{TEAMS}'")
    said = {"fleet": TEAMS, "by": "simulated auditor"}
    cli.append(event("verdict.given", row["run"], wrong=wrong[row["run"]], **said) for row in drawn)
