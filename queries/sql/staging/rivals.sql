-- One row is an entry whose key another entry of its fleet and type also has.
CREATE TABLE staging.rivals AS
SELECT DISTINCT
    fleet, seq, type, key, run, occurred_at, recorded_at, mode, repeats_key, rank, owner_rank,
    action, tool, ok, exit_code, seconds,
    model, model_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
    nano_usd, pricing, purpose, cpu_seconds, gpu_seconds, human_minutes, amounts_given
FROM segments.milestones
WHERE key IS NOT NULL
