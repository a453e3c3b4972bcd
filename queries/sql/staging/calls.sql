-- One row is a tool call, counted once: its result with its last proposal, or the one of them
-- that there is. `source_seq` is the entry whose report of the result stands.
CREATE VIEW staging.calls AS
WITH reports AS MATERIALIZED (
    SELECT
        fleet, run, seq, key, failed, paths, lines, deletes, cwd,
        count(*) FILTER (NOT repeats_key) OVER (PARTITION BY fleet, run ORDER BY seq) AS step
    FROM segments.entries
    WHERE type = 'action.done'
),

-- A result that is reported again keeps its place in the run.
places AS (
    SELECT
        fleet,
        seq,
        min(step) OVER (PARTITION BY fleet, run, key, if(key IS NULL, seq, NULL)) AS step
    FROM reports
),

results AS (
    SELECT
        costs.fleet, costs.run, costs.seq, source_seq, places.step, action, tool, exit_code,
        seconds, nano_usd, occurred_at, failed, paths, lines, deletes, cwd
    FROM staging.costs
    JOIN places USING (fleet, seq)
    JOIN reports ON costs.fleet = reports.fleet AND source_seq = reports.seq
    WHERE type = 'action.done'
),

proposals AS (
    SELECT DISTINCT ON (fleet, run, action)
        fleet, run, action, seq, tool, paths, lines, deletes, cwd,
        staging.true_time(fleet, seq, occurred_at) AS occurred_at
    FROM segments.entries
    WHERE type = 'action.proposed'
    ORDER BY seq DESC
),

answers AS (
    SELECT fleet, run, action, arg_max(decision, seq) AS decision
    FROM segments.entries
    WHERE type = 'gate.decided'
    GROUP BY fleet, run, action
)

SELECT
    fleet,
    run,
    agent,
    step,
    action,
    coalesce(results.tool, proposals.tool) AS tool,
    coalesce(results.cwd, proposals.cwd) AS cwd,
    decision,
    results.seq IS NOT NULL AS done,
    failed,
    exit_code,
    seconds,
    nano_usd,
    coalesce(results.paths, proposals.paths, []) AS paths,
    coalesce(results.lines, proposals.lines) AS lines,
    coalesce(results.deletes, proposals.deletes, false) AS deletes,
    coalesce(results.occurred_at, proposals.occurred_at) AS occurred_at,
    coalesce(results.seq, proposals.seq) AS seq,
    proposals.seq AS proposal,
    source_seq
FROM results
FULL JOIN proposals USING (fleet, run, action)
LEFT JOIN answers USING (fleet, run, action)
JOIN staging.runs USING (fleet, run)
