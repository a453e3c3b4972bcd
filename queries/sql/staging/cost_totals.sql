-- One row is a sum of like costs of one run, on one day, in one band. Of a canary, only the
-- reviewer's time is a cost.
CREATE TABLE staging.cost_totals AS
WITH totals AS (
    SELECT * FROM segments.costs ANTI JOIN staging.amended_runs USING (fleet, run)
    UNION ALL BY NAME
    SELECT
        fleet, run, seq, recorded_at AS first_recorded_at, recorded_at AS last_recorded_at,
        occurred_at::DATE AS day, mode, model, purpose, pricing,
        (type = 'action.done')::BIGINT AS tool_calls,
        model_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
        nano_usd, cpu_seconds, gpu_seconds, human_minutes
    FROM staging.costs
    SEMI JOIN staging.amended_runs USING (fleet, run)
)

SELECT totals.* REPLACE (
    coalesce(purpose, if(forks.run IS NULL, 'work', 'fork')) AS purpose
)
FROM totals
LEFT JOIN staging.forks USING (fleet, run)
LEFT JOIN staging.planted USING (fleet, run)
WHERE planted.run IS NULL OR totals.purpose = 'review'
