-- One row is a cap of the policy in force, on a fleet or on each of its agents, with the period
-- under way. This is a view and no table, because time passes while a snapshot stands.
CREATE VIEW staging.caps AS
WITH policies AS (
    SELECT
        fleet,
        seq,
        if(recorded_at > stepped_to, leapt_from, recorded_at) AS since,
        -- Like the governor, this follows a clock that is behind by more than a minute.
        greatest(now(), since, last_cost_at) AS latest,
        if(latest < now() + INTERVAL 1 MINUTE, latest, now()) AS present,
        coalesce(lead(since) OVER (PARTITION BY fleet ORDER BY seq), present) AS until,
        first_cost_at,
        policy -> '$.budget' AS budget
    FROM segments.milestones
    LEFT JOIN (
        SELECT fleet, min(first_recorded_at) AS first_cost_at, max(last_recorded_at) AS last_cost_at
        FROM staging.agent_costs
        WHERE mode != 'imported'
        GROUP BY fleet
    ) USING (fleet)
    LEFT JOIN staging.leaps ON fleet = leap_fleet AND seq >= leap_start AND seq < leap_end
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
    SELECT
        *,
        max(starts) FILTER (starts > since AND starts <= present) OVER (PARTITION BY fleet)
            AS last_reset
    FROM last_periods
    QUALIFY seq = max(seq) OVER (PARTITION BY fleet)
),

-- A clock that steps back out of a period takes its count along, until `held_until`. The count
-- also goes on if the clock comes straight back to the period that it left.
holds AS (
    SELECT DISTINCT ON (fleet) fleet, seq AS step_seq, held_until, held_seq, left_until, left_seq
    FROM staging.clock_steps
    WHERE held_until IS NOT NULL
    ORDER BY seq DESC
),

carries AS (
    SELECT
        *,
        CASE
            WHEN until < held_until THEN held_seq
            WHEN ends = left_until AND NOT EXISTS (
                FROM staging.cost_totals AS later
                WHERE
                    later.fleet = in_force.fleet AND later.seq > step_seq
                    AND later.mode != 'imported'
                    AND last_recorded_at >= held_until AND first_recorded_at < starts
            ) THEN left_seq
        END AS carried_seq
    FROM in_force
    LEFT JOIN holds USING (fleet)
),

counted AS (
    SELECT
        *,
        CASE
            WHEN held_until IS NULL THEN last_reset
            WHEN carried_seq IS NOT NULL THEN coalesce(starts, last_reset)
            ELSE greatest(last_reset, starts, held_until)
        END AS reset_at
    FROM carries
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
    coalesce(carried_seq, step_seq, 0) AS first_seq,
    carried_seq IS NOT NULL AS carried,
    coalesce(reset_at, if(period IS NULL, NULL, least(starts, first_cost_at))) AS period_start,
    if(until < held_until AND period IS NOT NULL, held_until, ends) AS period_end
FROM counted
CROSS JOIN kinds
WHERE cap IS NOT NULL
