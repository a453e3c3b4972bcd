-- One row is an opinion on a delivered run, in a fleet that has both right and wrong audits. Only
-- the order of a judge's scores counts: `feature` is the log-odds of a score's rank, standardised.
CREATE TABLE staging.opinion_ranks AS
WITH taught AS (
    SELECT fleet, count(*) AS runs
    FROM staging.sample
    SEMI JOIN staging.opinions USING (fleet)
    GROUP BY fleet
    HAVING
        count(*) FILTER (audited AND audit_wrong) > 1
        AND count(*) FILTER (audited AND NOT audit_wrong) > 1
),

ranked AS (
    SELECT
        fleet, run, judge, runs,
        (rank() OVER scores - 1 + count(*) OVER scores) / 2 / count(*) OVER judged AS rank
    FROM staging.opinions
    JOIN taught USING (fleet)
    SEMI JOIN staging.sample USING (fleet, run)
    WINDOW
        scores AS (PARTITION BY fleet, judge ORDER BY score),
        judged AS (PARTITION BY fleet, judge)
),

odds AS (
    SELECT *, ln(rank / (1 - rank)) AS log_odds FROM ranked
)

SELECT
    fleet,
    run,
    judge,
    round(coalesce(
        (log_odds - avg(log_odds) OVER judged) / nullif(stddev_pop(log_odds) OVER judged, 0), 0
    ), 6) AS feature,
    count(*) OVER judged / runs AS coverage
FROM odds
WINDOW judged AS (PARTITION BY fleet, judge)
