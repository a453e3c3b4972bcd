-- One row is a run of $fleets, with what calls for a look at it. `risky`, `wrong` and `stopped` hold
-- at any time, and their `_lately` forms since $since. What waits or is open belongs to any period.
WITH thresholds AS (
    -- Every fleet starts with a policy. An import may bring its own, for imported runs alone.
    SELECT
        fleet,
        arg_max(high_up, seq) FILTER (mode != 'imported') AS high_up,
        arg_max_null(high_up, seq) FILTER (mode = 'imported') AS imported_high_up
    FROM (
        SELECT fleet, seq, mode, (policy ->> '$.bands.high_up')::DOUBLE AS high_up
        FROM segments.milestones
        WHERE type = 'policy.set'
    )
    GROUP BY fleet
),

stops AS (
    SELECT
        fleet,
        run,
        arg_max(reason, seq) AS stop_reason,
        arg_max(staging.true_time(fleet, seq, recorded_at), seq) AS stopped_at,
        min(seq) FILTER (kind = 'halt') AS halt_seq
    FROM segments.milestones
    WHERE type = 'directive.issued' AND enforced AND kind IN ('pause', 'halt')
    GROUP BY fleet, run
),

items AS (
    SELECT fleet, run, min(seq) AS item, arg_min(reason, seq) AS wait_reason
    FROM inbox
    GROUP BY fleet, run
)

SELECT
    fleet, run, agent, band, peak_band, state, outcome, mode, risk, reason, tool_calls, usd,
    usd_incomplete, last_event_at, task_id, model, tags, wrong, basis, verdict, judge, item,
    wait_reason,
    if(state IN ('paused', 'halted'), stop_reason, NULL) AS stop_reason,
    state IN ('running', 'paused') AND mode != 'imported' AS open,
    -- A halt that was not obeyed has stopped nothing: the result went out.
    delivered AND coalesce(
        delivered_seq > halt_seq, state = 'halted' AND outcome = 'delivered', false
    ) AS defied,
    defied OR (
        delivered AND coalesce(
            band = 'high' OR risk >= coalesce(if(mode = 'imported', imported_high_up, NULL), high_up),
            false
        )
    ) AS risky,
    -- A fork is there to be tried, and is halted when its round ends.
    root = run AND NOT defied
        AND coalesce(state IN ('paused', 'halted') OR outcome = 'failed', false) AS stopped,
    delivered AND delivered_at >= $since AS delivered_lately,
    risky AND delivered_lately AS risky_lately,
    coalesce(wrong AND greatest(judged_at, delivered_at) >= $since, false) AS wrong_lately,
    stopped AND (open OR greatest(last_event_at, stopped_at) >= $since) AS stopped_lately,
    item IS NOT NULL OR risky_lately OR wrong_lately OR stopped_lately AS notable,
    CASE
        WHEN item IS NOT NULL THEN 1
        WHEN wrong_lately THEN 2
        WHEN risky_lately AND wrong IS NULL THEN 3
        ELSE 4
    END AS gravity,
    notable OR open OR last_event_at >= $since AS lately
FROM runs
JOIN (SELECT fleet, run, delivered_at, delivered_seq FROM staging.runs) USING (fleet, run)
LEFT JOIN (
    SELECT fleet, run, basis, judged_at, seq AS verdict, reviewer AS judge FROM staging.judgements
) USING (fleet, run)
LEFT JOIN thresholds USING (fleet)
LEFT JOIN stops USING (fleet, run)
LEFT JOIN items USING (fleet, run)
WHERE fleet IN (SELECT unnest($fleets))
