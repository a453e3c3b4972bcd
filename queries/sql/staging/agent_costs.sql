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
    sum(tool_calls) AS tool_calls,
    sum(model_calls) AS model_calls,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens,
    sum(cache_read_tokens) AS cache_read_tokens,
    sum(cache_write_tokens) AS cache_write_tokens,
    sum(nano_usd) AS nano_usd,
    sum(cpu_seconds) AS cpu_seconds,
    sum(gpu_seconds) AS gpu_seconds,
    sum(human_minutes) AS human_minutes
FROM staging.cost_totals AS totals
LEFT JOIN staging.runs USING (fleet, run)
GROUP BY
    fleet, agent, day, totals.mode, totals.model, purpose, pricing,
    epoch_us(totals.first_recorded_at) // 3_600_000_000,
    epoch_us(totals.last_recorded_at) // 3_600_000_000
