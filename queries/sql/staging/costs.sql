-- One row is a tool call, a report of usage or a reviewer's time, each key counted once.
CREATE VIEW staging.costs AS
WITH single AS (
    SELECT
        fleet, seq, type, run, occurred_at, recorded_at, mode, action, tool, ok, exit_code, seconds,
        model, model_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
        nano_usd, pricing, purpose, cpu_seconds, gpu_seconds, human_minutes
    FROM segments.entries
    ANTI JOIN staging.repeated_keys USING (fleet, type, key)
    WHERE type IN ('action.done', 'usage.recorded') OR purpose = 'review'
),

amounts AS (
    SELECT DISTINCT ON (fleet, type, key) * EXCLUDE (seq, run, occurred_at, rank, owner_rank)
    FROM staging.rivals
    ORDER BY coalesce(rank, 0) DESC, seq DESC
),

owners AS (
    SELECT DISTINCT ON (fleet, type, key) fleet, type, key, seq, run, occurred_at
    FROM staging.rivals
    ORDER BY coalesce(owner_rank, 0) DESC, seq DESC
),

self_reported AS (
    SELECT fleet, run, action
    FROM segments.entries
    SEMI JOIN staging.settlements USING (fleet, run, action)
    WHERE type = 'action.done' AND nano_usd IS NOT NULL
),

settled AS (
    SELECT DISTINCT ON (fleet, run, action) * EXCLUDE (human_minutes)
    FROM staging.settlements
    ANTI JOIN self_reported USING (fleet, run, action)
    ORDER BY seq DESC
)

SELECT * FROM single
UNION ALL BY NAME
SELECT * EXCLUDE (key) FROM amounts JOIN owners USING (fleet, type, key)
UNION ALL BY NAME
SELECT * FROM settled
UNION ALL BY NAME
SELECT * EXCLUDE (nano_usd), 'review' AS purpose
FROM staging.settlements
WHERE human_minutes IS NOT NULL
