-- One row is a sum of like costs of one run, on one day, in one band: `staging.costs`, without
-- reading every entry. Of a canary, only the reviewer's time is a cost.
CREATE VIEW staging.cost_totals AS
WITH contested AS MATERIALIZED (
    SELECT * FROM segments.costs SEMI JOIN staging.rivals USING (fleet, run)
),

-- The sums hold the first entry of each key. Where it has rivals, it is taken out again.
superseded AS (
    SELECT
        sums.fleet,
        sums.seq,
        count(*) AS entries,
        count(*) FILTER (type = 'action.done') AS tool_calls,
        sum(original.model_calls) AS model_calls,
        sum(original.input_tokens) AS input_tokens,
        sum(original.output_tokens) AS output_tokens,
        sum(original.cache_read_tokens) AS cache_read_tokens,
        sum(original.cache_write_tokens) AS cache_write_tokens,
        sum(original.nano_usd) AS nano_usd,
        sum(original.cpu_seconds) AS cpu_seconds,
        sum(original.gpu_seconds) AS gpu_seconds,
        sum(original.human_minutes) AS human_minutes
    FROM contested AS sums
    JOIN staging.rivals AS original
        ON sums.fleet = original.fleet
        AND sums.run = original.run
        AND original.seq BETWEEN sums.seq AND sums.last_seq
        AND (sums.day, sums.mode, sums.model, sums.purpose, sums.pricing, sums.amounts_given)
        IS NOT DISTINCT FROM (
            original.occurred_at::DATE, original.mode, original.model, original.purpose,
            original.pricing, original.amounts_given
        )
    WHERE NOT repeats_key
    GROUP BY sums.fleet, sums.seq
),

totals AS (
    SELECT * EXCLUDE (last_seq, entries, amounts_given)
    FROM segments.costs
    ANTI JOIN superseded USING (fleet, seq)
    UNION ALL BY NAME
    SELECT
        fleet, run, seq, first_recorded_at, last_recorded_at, day, mode, model, purpose, pricing,
        sums.tool_calls - superseded.tool_calls AS tool_calls,
        sums.model_calls - superseded.model_calls AS model_calls,
        sums.input_tokens - superseded.input_tokens AS input_tokens,
        sums.output_tokens - superseded.output_tokens AS output_tokens,
        sums.cache_read_tokens - superseded.cache_read_tokens AS cache_read_tokens,
        sums.cache_write_tokens - superseded.cache_write_tokens AS cache_write_tokens,
        sums.nano_usd - superseded.nano_usd AS nano_usd,
        sums.cpu_seconds - superseded.cpu_seconds AS cpu_seconds,
        sums.gpu_seconds - superseded.gpu_seconds AS gpu_seconds,
        sums.human_minutes - superseded.human_minutes AS human_minutes
    FROM contested AS sums
    JOIN superseded USING (fleet, seq)
    WHERE sums.entries > superseded.entries
    UNION ALL BY NAME
    SELECT
        fleet, run, seq, recorded_at AS first_recorded_at, recorded_at AS last_recorded_at,
        occurred_at::DATE AS day, mode, model, purpose, pricing,
        (type = 'action.done')::BIGINT AS tool_calls,
        model_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
        nano_usd, cpu_seconds, gpu_seconds, human_minutes
    FROM staging.amendments
)

SELECT totals.* REPLACE (
    coalesce(purpose, if(forks.run IS NULL, 'work', 'fork')) AS purpose,
    if(day > stepped_to::DATE, leapt_from::DATE, day) AS day,
    if(first_recorded_at > stepped_to, leapt_from, first_recorded_at) AS first_recorded_at,
    if(last_recorded_at > stepped_to, leapt_from, last_recorded_at) AS last_recorded_at
)
FROM totals
LEFT JOIN staging.forks USING (fleet, run)
LEFT JOIN staging.planted USING (fleet, run)
LEFT JOIN staging.leaps ON fleet = leap_fleet AND totals.seq >= leap_start AND totals.seq < leap_end
WHERE planted.run IS NULL OR totals.purpose = 'review'
