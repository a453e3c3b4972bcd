-- One row is a run whose probability of an audit was raised after its delivery. It is drawn if the
-- random number recorded at delivery is under the raised probability.
CREATE TABLE staging.top_ups AS
WITH levels AS (
    SELECT
        fleet,
        seq,
        max(probability) OVER (PARTITION BY fleet ORDER BY seq DESC) AS level,
        max(seq) OVER (PARTITION BY fleet) AS raised_seq
    FROM segments.milestones
    WHERE type = 'audit.widened'
)

SELECT
    draws.fleet,
    run,
    base,
    first_reach,
    "position",
    raised_seq,
    least(1, base * (level / "least")) AS raised_probability,
    "position" < level / "least" AS raised_drawn
FROM staging.draws((SELECT list(DISTINCT fleet) FROM levels)) AS draws
ASOF JOIN levels ON draws.fleet = levels.fleet AND draws.drawn_seq < levels.seq
WHERE level / "least" > first_reach
