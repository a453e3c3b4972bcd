-- One row is a tool call, a report of usage or a reviewer's time, each key counted once.
CREATE VIEW staging.costs AS
SELECT
    fleet, seq, type, run, occurred_at, recorded_at, mode, action, tool, ok, exit_code, seconds,
    model, model_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
    nano_usd, pricing, purpose, cpu_seconds, gpu_seconds, human_minutes
FROM segments.entries
ANTI JOIN staging.rivals USING (fleet, seq)
WHERE type IN ('action.done', 'usage.recorded') OR purpose = 'review'
UNION ALL BY NAME
SELECT * FROM staging.amendments
