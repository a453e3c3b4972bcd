-- One row is a cap of the policy in force, on a fleet or on each of its agents, with the period
-- in which the fleet's last cost fell.
CREATE TABLE staging.caps AS
WITH policies AS (
    SELECT fleet, arg_max_null(policy, seq) -> '$.budget' AS budget
    FROM segments.milestones
    WHERE type = 'policy.set' AND mode != 'imported'
    GROUP BY fleet
),

settings AS (
    SELECT
        fleet,
        budget,
        nullif(budget ->> 'period', 'none') AS period,
        coalesce(budget ->> 'resets_at', '00:00Z') AS resets_at,
        resets_at[:5]::INTERVAL AS time_of_day,
        coalesce(try_cast(ltrim(resets_at[6:], '+') AS INTERVAL), INTERVAL 0 HOUR) AS zone
    FROM policies
),

activity AS (
    SELECT fleet, min(first_recorded_at) AS first_at, max(last_recorded_at) AS as_of
    FROM staging.agent_costs
    WHERE mode != 'imported'
    GROUP BY fleet
),

kinds AS (
    SELECT scope, resource
    FROM unnest(['fleet', 'agent']) AS scopes (scope)
    CROSS JOIN unnest(['usd', 'tokens', 'cpu_seconds', 'gpu_seconds', 'human_minutes'])
        AS resources (resource)
)

SELECT
    fleet,
    scope,
    resource,
    (budget ->> (scope || '_' || resource))::DOUBLE AS cap,
    period,
    as_of,
    greatest(first_at, as_of - INTERVAL 24 HOUR) AS recent_start,
    date_trunc(period, as_of + zone - time_of_day) AS local_start,
    local_start + time_of_day - zone AS period_start,
    local_start + ('1 ' || period)::INTERVAL + time_of_day - zone AS period_end
FROM settings
CROSS JOIN kinds
LEFT JOIN activity USING (fleet)
WHERE cap IS NOT NULL
