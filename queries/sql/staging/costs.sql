-- One row is a tool call, a report of usage, a judge's cost or a reviewer's time, each key counted
-- once. A judge's cost has no mode, so that no budget counts it.
CREATE VIEW staging.costs AS
WITH costs AS (
    SELECT
        fleet, seq, type, run, occurred_at, recorded_at, if(opinion_by IS NULL, mode, NULL) AS mode,
        action, tool, ok, exit_code, seconds,
        model, model_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
        nano_usd, pricing, purpose, cpu_seconds, gpu_seconds, human_minutes, seq AS source_seq
    FROM segments.entries
    ANTI JOIN staging.rivals USING (fleet, seq)
    WHERE
        type IN ('action.done', 'usage.recorded')
        OR purpose = 'review'
        OR (opinion_by IS NOT NULL AND (nano_usd IS NOT NULL OR pricing IS NOT NULL))
    UNION ALL BY NAME
    SELECT * FROM staging.amendments
)

SELECT costs.* REPLACE (
    if(occurred_at > stepped_to, leapt_from, occurred_at) AS occurred_at,
    if(recorded_at > stepped_to, leapt_from, recorded_at) AS recorded_at
)
FROM costs
LEFT JOIN staging.leaps ON fleet = leap_fleet AND seq >= leap_start AND seq < leap_end
