-- The one row is what $judge has cost.
SELECT
    coalesce(sum(nano_usd), 0)::DOUBLE / 1e9 AS usd,
    count(*) FILTER (pricing = 'unknown') AS unpriced
FROM staging.judge_answers
WHERE
    judge = $judge
    AND coalesce(fleet = $fleet, true)
    AND coalesce(occurred_at >= $since::TIMESTAMPTZ, true)
