-- One row is the sum of a run's like costs on one day, between two changes of its band. Of the
-- entries that share a key only the first is here; staging.cost_totals corrects for the others.
-- Like costs give the same amounts, so that taking one out again cannot turn a NULL into a 0.
WITH stretches AS (
    SELECT
        -- A judge's cost has no mode, so that no budget counts it.
        * REPLACE (if(opinion_by IS NULL, mode, NULL) AS mode),
        count(to_band) OVER (PARTITION BY fleet, run ORDER BY seq ROWS UNBOUNDED PRECEDING)
            AS stretch
    FROM segment
    WHERE
        type IN ('action.done', 'usage.recorded', 'band.changed') OR human_minutes IS NOT NULL
        OR (opinion_by IS NOT NULL AND (nano_usd IS NOT NULL OR pricing IS NOT NULL))
)

SELECT
    fleet,
    run,
    min(seq) AS seq,
    max(seq) AS last_seq,
    count(*) AS entries,
    min(recorded_at) AS first_recorded_at,
    max(recorded_at) AS last_recorded_at,
    occurred_at::DATE AS day,
    mode,
    model,
    purpose,
    pricing,
    amounts_given,
    count(*) FILTER (type = 'action.done') AS tool_calls,
    sum(model_calls)::DECIMAL(38, 0) AS model_calls,
    sum(input_tokens)::DECIMAL(38, 0) AS input_tokens,
    sum(output_tokens)::DECIMAL(38, 0) AS output_tokens,
    sum(cache_read_tokens)::DECIMAL(38, 0) AS cache_read_tokens,
    sum(cache_write_tokens)::DECIMAL(38, 0) AS cache_write_tokens,
    sum(nano_usd)::DECIMAL(38, 0) AS nano_usd,
    sum(cpu_seconds) AS cpu_seconds,
    sum(gpu_seconds) AS gpu_seconds,
    sum(human_minutes) AS human_minutes
FROM stretches
WHERE NOT repeats_key AND type NOT IN ('band.changed', 'reservation.settled')
GROUP BY fleet, run, stretch, day, mode, model, purpose, pricing, amounts_given
ORDER BY fleet, min(seq)
