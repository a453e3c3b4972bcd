-- One row is a fleet: its silent errors beside what it delivered and what that cost.
CREATE VIEW fleets AS
WITH counts AS (
    SELECT fleet, count(*) AS runs, count(*) FILTER ('simulated' IN tags) AS simulated_runs
    FROM staging.runs
    GROUP BY fleet
),

costs AS (
    SELECT
        fleet,
        staging.dollars(sum(nano_usd)) AS usd,
        sum(cpu_seconds)::DOUBLE / 3600 AS cpu_hours,
        sum(gpu_seconds)::DOUBLE / 3600 AS gpu_hours,
        sum(human_minutes)::DOUBLE / 60 AS human_hours,
        bool_or(pricing = 'estimated') AS usd_estimated,
        bool_or(pricing = 'unknown') AS usd_incomplete
    FROM staging.agent_costs
    GROUP BY fleet
)

SELECT
    fleet,
    entries,
    coalesce(runs, 0) AS runs,
    coalesce(simulated_runs, 0) AS simulated_runs,
    delivered,
    estimate AS silent_errors,
    low AS silent_errors_low,
    high AS silent_errors_high,
    delivered - estimate AS correct,
    usd,
    usd / nullif(delivered - estimate, 0) AS usd_per_correct,
    usd / nullif(delivered - low, 0) AS usd_per_correct_low,
    usd / nullif(delivered - high, 0) AS usd_per_correct_high,
    cpu_hours,
    gpu_hours,
    human_hours,
    coalesce(usd_estimated, false) AS usd_estimated,
    coalesce(usd_incomplete, false) AS usd_incomplete
FROM staging.estimates
JOIN segments.heads USING (fleet)
LEFT JOIN counts USING (fleet)
LEFT JOIN costs USING (fleet)
ORDER BY fleet
