-- One row is a cell, with its spend. `usd_squared` sums the square of what each run spent in it.
SELECT
    grp,
    staging.dollars(sum(nano_usd)) AS usd,
    staging.dollars(sum(estimated)) AS estimated_usd,
    bool_or(incomplete) AS usd_incomplete,
    coalesce(sum(unpriced), 0) AS unpriced_calls,
    count(nano_usd) AS paying_runs,
    coalesce(fsum((nano_usd / 1e9) ^ 2), 0) AS usd_squared
FROM (
    SELECT
        grp,
        sum(nano_usd) AS nano_usd,
        sum(nano_usd) FILTER (pricing = 'estimated') AS estimated,
        count(*) FILTER (pricing = 'unknown') > 0 AS incomplete,
        sum(model_calls) FILTER (pricing = 'unknown') AS unpriced
    FROM cells
    GROUP BY grp, fleet, run
)
GROUP BY grp
