-- One row is a cap on a fleet or an agent, at the time of the query. Imported history touches no
-- cap. The burn is that of the last 24 hours while spending goes on, and the forecast assumes that
-- it holds.
CREATE VIEW budgets AS
WITH caps AS MATERIALIZED (
    SELECT * FROM staging.caps
),

periods AS (
    SELECT DISTINCT fleet, reset_at, first_seq, carried FROM caps WHERE reset_at IS NOT NULL
),

-- The sums in the segments do not break where a period does, so a period is read cost by cost.
costs AS (
    SELECT
        fleet, agent, mode, first_recorded_at, last_recorded_at, input_tokens, output_tokens,
        cache_read_tokens, cache_write_tokens, nano_usd, cpu_seconds, gpu_seconds, human_minutes,
        fleet NOT IN (SELECT fleet FROM periods) AS counts,
        true AS burns
    FROM staging.agent_costs
    UNION ALL
    SELECT
        fleet, agent, costs.mode, recorded_at, recorded_at, input_tokens, output_tokens,
        cache_read_tokens, cache_write_tokens, nano_usd, cpu_seconds, gpu_seconds, human_minutes,
        true,
        false
    FROM staging.costs
    JOIN periods USING (fleet)
    LEFT JOIN staging.runs USING (fleet, run)
    WHERE costs.seq >= periods.first_seq AND (carried OR recorded_at >= reset_at)
),

charges AS (
    SELECT
        fleet,
        scope,
        resource,
        -- The gate holds the runs that name no agent to one cap, under this name.
        if(scope = 'agent', coalesce(agent, 'unknown'), NULL) AS charged,
        counts,
        first_recorded_at,
        last_recorded_at,
        CASE resource
            WHEN 'usd' THEN nano_usd
            WHEN 'tokens'
                THEN list_sum([input_tokens, output_tokens, cache_read_tokens, cache_write_tokens])
            WHEN 'cpu_seconds' THEN cpu_seconds
            WHEN 'gpu_seconds' THEN gpu_seconds
            WHEN 'human_minutes' THEN human_minutes
        END AS amount,
        CASE
            WHEN NOT burns OR last_recorded_at < recent_start OR first_recorded_at > as_of THEN 0
            WHEN first_recorded_at >= recent_start THEN 1
            ELSE (epoch(last_recorded_at) - epoch(recent_start))
                / (epoch(last_recorded_at) - epoch(first_recorded_at))
        END AS recent_share
    FROM costs
    JOIN caps USING (fleet)
    WHERE mode != 'imported' AND (scope = 'fleet' OR amount IS NOT NULL)
),

totals AS (
    SELECT
        fleet,
        scope,
        resource,
        charged AS agent,
        if(resource = 'usd', 1e9, 1) AS unit,
        (sum(amount) FILTER (counts))::DOUBLE / unit AS spent,
        fsum(amount * recent_share) / unit AS recent,
        min(first_recorded_at) FILTER (amount * recent_share > 0) AS first_spent_at,
        max(last_recorded_at) FILTER (amount * recent_share > 0) AS last_spent_at
    FROM charges
    GROUP BY fleet, scope, resource, charged
),

at_work AS (
    SELECT fleet, list(DISTINCT coalesce(agent, 'unknown')) AS working_agents
    FROM staging.runs
    WHERE state = 'running' AND mode != 'imported'
    GROUP BY fleet
),

burning AS (
    SELECT
        *,
        -- Spending has stopped after five quiet minutes. A run at work may be quiet for as long as
        -- the spending had lasted, up to an hour.
        if(
            working_agents IS NOT NULL AND (scope = 'fleet' OR agent IN working_agents),
            least(greatest(epoch(last_spent_at) - epoch(first_spent_at), 300), 3600),
            300
        ) AS longest_lull,
        spent > 0 AND epoch(as_of) - epoch(last_spent_at) <= longest_lull AS is_spending,
        (epoch(as_of) - epoch(recent_start)) / 3600 AS hours,
        -- A few minutes of history say nothing about a rate.
        if(hours >= 0.1, round(if(is_spending OR recent IS NULL, recent, 0) / hours, 6), NULL) AS per_hour,
        greatest(cap - coalesce(spent, 0), 0) AS remaining,
        remaining / nullif(per_hour, 0) AS hours_left,
        as_of + to_seconds(if(hours_left > 0 AND hours_left < 1e6, ceil(hours_left * 3600), NULL))
            AS runs_out_at
    FROM caps
    LEFT JOIN totals USING (fleet, scope, resource)
    LEFT JOIN at_work USING (fleet)
)

SELECT
    fleet,
    scope,
    agent,
    resource,
    cap,
    spent,
    round(remaining, 9) AS remaining,
    per_hour,
    if(runs_out_at >= period_end, NULL, runs_out_at) AS runs_out_at,
    period,
    period_start,
    period_end
FROM burning
