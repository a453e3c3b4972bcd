-- One row is a cap of the policy in force, on a fleet or on each of its agents, with the period
-- under way. This is a view and no table, because time passes while a snapshot stands.
CREATE VIEW staging.caps AS
WITH policies AS (
    SELECT
        fleet,
        seq,
        recorded_at AS since,
        -- A ledger's time never goes back, even if this machine's clock does.
        coalesce(
            lead(recorded_at) OVER (PARTITION BY fleet ORDER BY seq),
            greatest(now(), recorded_at, last_cost_at)
        ) AS until,
        first_cost_at,
        policy -> '$.budget' AS budget
    FROM segments.milestones
    LEFT JOIN (
        SELECT fleet, min(first_recorded_at) AS first_cost_at, max(last_recorded_at) AS last_cost_at
        FROM staging.agent_costs
        WHERE mode != 'imported'
        GROUP BY fleet
    ) USING (fleet)
    WHERE type = 'policy.set' AND mode != 'imported'
),

last_periods AS (
    SELECT
        *,
        nullif(budget ->> 'period', 'none') AS period,
        coalesce(budget ->> 'resets_at', '00:00Z') AS resets_at,
        resets_at[:5]::INTERVAL AS time_of_day,
        coalesce(try_cast(ltrim(resets_at[6:], '+') AS INTERVAL), INTERVAL 0 HOUR) AS zone,
        date_trunc(period, until + zone - time_of_day) AS local_start,
        local_start + time_of_day - zone AS starts,
        local_start + ('1 ' || period)::INTERVAL + time_of_day - zone AS ends
    FROM policies
),

-- A new policy clears nothing: the count runs from the last reset that came under any of them.
in_force AS (
    SELECT *, max(starts) FILTER (starts > since) OVER (PARTITION BY fleet) AS reset_at
    FROM last_periods
    QUALIFY seq = max(seq) OVER (PARTITION BY fleet)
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
    until AS as_of,
    greatest(first_cost_at, as_of - INTERVAL 24 HOUR) AS recent_start,
    reset_at,
    coalesce(reset_at, if(period IS NULL, NULL, least(starts, first_cost_at))) AS period_start,
    ends AS period_end
FROM in_force
CROSS JOIN kinds
WHERE cap IS NOT NULL
