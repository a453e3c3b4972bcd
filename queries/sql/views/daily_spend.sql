-- One row is the sum of `spend` for a day (UTC), agent, model, set of tags, band and purpose.
CREATE VIEW daily_spend AS
SELECT
    totals.fleet,
    day,
    agent,
    totals.model,
    tags,
    coalesce(to_band, 'low') AS band,
    purpose,
    staging.dollars(sum(nano_usd)) AS usd,
    sum(cpu_seconds) AS cpu_seconds,
    sum(gpu_seconds) AS gpu_seconds,
    sum(human_minutes) AS human_minutes,
    sum(tool_calls) AS tool_calls,
    sum(model_calls)::HUGEINT AS model_calls,
    sum(input_tokens)::HUGEINT AS input_tokens,
    sum(output_tokens)::HUGEINT AS output_tokens,
    sum(cache_read_tokens)::HUGEINT AS cache_read_tokens,
    sum(cache_write_tokens)::HUGEINT AS cache_write_tokens,
    sum(nano_usd)::HUGEINT AS nano_usd,
    count(*) FILTER (pricing = 'estimated') > 0 AS usd_estimated,
    count(*) FILTER (pricing = 'unknown') > 0 AS usd_incomplete
FROM staging.cost_totals AS totals
LEFT JOIN staging.runs USING (fleet, run)
ASOF LEFT JOIN band_changes
    ON totals.fleet = band_changes.fleet
    AND totals.run = band_changes.run
    AND totals.seq > band_changes.seq
GROUP BY ALL
