"""DuckDB's optimiser must never change an answer."""

import random
from collections import Counter
from contextlib import closing

import pytest

from tallystick.queries.catalog import VIEWS, Catalog
from tallystick.queries.engine import open_engine, quote
from tallystick.queries.snapshot import take_snapshot
from tests.queries.story import Story

SEED = 7
QUERIES_A_VIEW = 12
_POLICY = {"budget": {"fleet_usd": 50, "agent_usd": 5}}
_CLOCK_BOUND = {"per_hour", "runs_out_at"}


def test_a_limit_holds_over_an_outer_join_with_nothing():
    with open_engine() as engine:
        engine.execute("CREATE TABLE t AS SELECT range AS k FROM range(10)")
        query = "FROM t LEFT JOIN (FROM t WHERE k = 50) USING (k) LIMIT 4"
        assert len(engine.execute(query).fetchall()) == 4


def tell(story, chance):
    """A fleet with some of everything, and a bare one that leaves a side of most joins empty."""
    story.add("policy.set", None, policy=_POLICY)
    for number in range(24):
        run, agent = f"r{number}", chance.choice("abc")
        tags = {"team": agent}
        story.add("run.started", run, agent=agent, tags=tags, content={"task": f"task {number}"})
        call = {"action": "w", "tool": agent, "paths": [f"{agent}.py", "all.py"]}
        if number % 2:
            story.add("action.proposed", run, **call, content={"args": number})
        story.add("action.done", run, **call, ok=number % 4 > 0, content={"output": agent})
        story.add("usage.recorded", run, usd=chance.randint(1, 9), model="m", key=f"k{number % 20}")
        story.add("risk.scored", run, risk=chance.random(), step=1)
        story.add("check.done", run, suite=chance.choice("st"), passed=number % 5 > 0, seconds=2)
        if number % 3 == 0:
            story.add("band.changed", run, from_band="low", to_band="high", risk=0.9, step=1)
            story.add("approval.requested", run, action="a", tool="push", proposal=1)
        if number % 6 == 0:
            story.add("review.decided", run, action="a", decision="approve", by=agent, minutes=1)
        story.deliver(run, 0.5, drawn=number % 2 == 0)
        story.add("opinion.given", run, judge="jk"[number // 12], score=number % 5 / 4, usd=1)
        if number % 2 == 0:
            story.add("verdict.given", run, wrong=number % 4 == 0, by="ann", kind="drift", onset=0)
        story.add("usage.recorded", f"bare{number}", fleet="bare", usd=number)
    story.canaries(planted=3, caught=2)


@pytest.fixture(scope="module")
def catalogs(tmp_path_factory):
    """The views as the product opens them, and with no optimiser at all."""
    story = Story(tmp_path_factory.mktemp("ledger"))
    tell(story, random.Random(SEED))
    with story.open() as database, database._fresh_catalog("FROM contents") as optimised:
        snapshot = take_snapshot(story.log, tmp_path_factory.mktemp("scratch"))
        with closing(optimised), closing(Catalog(snapshot, optimised._contents)) as plain:
            plain.engine.execute("PRAGMA disable_optimizer")
            yield optimised, plain
    story.log.close()


def generate(chance, view, rows):
    """A query whose answer is one multiset of rows. Its filters use values that the view holds."""
    columns = [name for name in rows[0] if name not in _CLOCK_BOUND]
    one, other = chance.sample(columns, 2)
    value = chance.choice(rows)[one]
    simple = isinstance(value, str | int)
    test = f"{chance.choice(['=', '!=', '>='])} {quote(value)}" if simple else "IS NOT NULL"
    fleets = ["fleet = 'bare'", "fleet = 'f'"]
    where = chance.choice([*fleets, f'"{one}" {test}', f'"{one}" IS NULL', "true"])
    source = f'SELECT fleet AS f, "{one}" AS a, "{other}" AS b FROM {view} WHERE {where}'
    runs = f"SELECT fleet AS f, run FROM runs WHERE {chance.choice(fleets)}"
    limit = f"LIMIT {chance.randint(1, 5)} OFFSET {chance.choice([0, 0, 2])}"
    join = chance.choice(["LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
    return chance.choice(
        [
            f"{source} ORDER BY b DESC, a, f {limit}",
            f"SELECT count(*) FROM ({source} {limit})",
            f"SELECT DISTINCT a FROM ({source}) ORDER BY a {limit}",
            f"SELECT a, count(*), count(b), min(b) FROM ({source}) GROUP BY a",
            f"FROM ({source}) QUALIFY row_number() OVER (PARTITION BY f ORDER BY a, b) <= 2",
            f"FROM ({source}) {join} JOIN ({runs}) USING (f) ORDER BY ALL {limit}",
        ]
    )


@pytest.mark.parametrize("view", VIEWS)
def test_generated_queries_answer_alike_with_and_without_the_optimiser(catalogs, view):
    chance = random.Random(f"{SEED} {view}")
    rows = catalogs[1].rows(f"FROM {view} ORDER BY ALL")
    assert rows, "the story must give every view a row"
    limited = [
        f"SELECT count(*) FROM (FROM {view} WHERE fleet = '{f}' LIMIT 2)" for f in ("f", "bare")
    ]
    for query in [*limited, *(generate(chance, view, rows) for _ in range(QUERIES_A_VIEW))]:
        optimised, plain = (Counter(map(repr, catalog.rows(query))) for catalog in catalogs)
        assert optimised == plain, query
