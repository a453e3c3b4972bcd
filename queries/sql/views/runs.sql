-- One row is a run. Canaries are not runs.
CREATE VIEW runs AS
WITH costs AS (
    SELECT
        fleet,
        run,
        sum(COLUMNS(staging.amounts())),
        bool_or(pricing = 'estimated') AS usd_estimated,
        bool_or(pricing = 'unknown') AS usd_incomplete
    FROM staging.cost_totals
    GROUP BY fleet, run
)

SELECT
    fleet,
    run,
    agent,
    source,
    outcome,
    coalesce(tool_calls, 0)::BIGINT AS tool_calls,
    try_cast(model_calls AS BIGINT) AS model_calls,
    try_cast(input_tokens AS BIGINT) AS input_tokens,
    try_cast(output_tokens AS BIGINT) AS output_tokens,
    try_cast(cache_read_tokens AS BIGINT) AS cache_read_tokens,
    try_cast(cache_write_tokens AS BIGINT) AS cache_write_tokens,
    staging.dollars(nano_usd) AS usd,
    risk,
    peak_band,
    band,
    state,
    reason,
    delivered,
    wrong,
    parent,
    root,
    task_id,
    model,
    tags,
    mode,
    started_at,
    last_event_at,
    finished_at,
    nano_usd::HUGEINT AS nano_usd,
    coalesce(usd_estimated, false) AS usd_estimated,
    coalesce(usd_incomplete, false) AS usd_incomplete,
    first_seq,
    finished_seq
FROM staging.runs
LEFT JOIN costs USING (fleet, run)
LEFT JOIN staging.judgements USING (fleet, run)
ORDER BY fleet, first_seq
