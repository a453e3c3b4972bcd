-- One row is a cost, counted once however often it was reported.
CREATE VIEW spend AS
SELECT
    costs.fleet,
    costs.run,
    coalesce(purpose, if(forks.run IS NULL, 'work', 'fork')) AS purpose,
    staging.dollars(nano_usd) AS usd,
    cpu_seconds,
    gpu_seconds,
    human_minutes,
    runs.agent,
    costs.model,
    tool,
    runs.tags,
    coalesce(band_changes.to_band, 'low') AS band,
    model_calls,
    input_tokens,
    output_tokens,
    cache_read_tokens,
    cache_write_tokens,
    nano_usd,
    coalesce(pricing = 'estimated', false) AS usd_estimated,
    coalesce(pricing = 'unknown', false) AS usd_incomplete,
    costs.occurred_at::DATE AS day,
    costs.occurred_at,
    costs.seq
FROM staging.costs
LEFT JOIN staging.forks USING (fleet, run)
LEFT JOIN staging.planted USING (fleet, run)
LEFT JOIN staging.runs USING (fleet, run)
ASOF LEFT JOIN band_changes
    ON costs.fleet = band_changes.fleet
    AND costs.run = band_changes.run
    AND costs.seq > band_changes.seq
WHERE
    (type != 'action.done' OR nano_usd IS NOT NULL)
    AND (planted.run IS NULL OR costs.purpose = 'review')
