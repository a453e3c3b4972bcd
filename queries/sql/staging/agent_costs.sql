-- One row is a sum of an agent's like costs in about an hour: all that a report needs of them.
CREATE TABLE staging.agent_costs AS
SELECT
    fleet,
    agent,
    day,
    totals.mode,
    totals.model,
    purpose,
    pricing,
    min(totals.first_recorded_at) AS first_recorded_at,
    max(totals.last_recorded_at) AS last_recorded_at,
    sum(COLUMNS(staging.amounts()))
FROM staging.cost_totals AS totals
LEFT JOIN staging.runs USING (fleet, run)
GROUP BY
    fleet, agent, day, totals.mode, totals.model, purpose, pricing,
    epoch_us(totals.first_recorded_at) // 3_600_000_000,
    epoch_us(totals.last_recorded_at) // 3_600_000_000
