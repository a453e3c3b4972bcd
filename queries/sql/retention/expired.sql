-- One row is a run that ended before its fleet's cut-off, or a canary that copies one, with its
-- entries that still have content. A fork ends with its root, whose reviewer may yet need it.
-- A run that has been silent since then without ending is listed too, as `unfinished`.
WITH RECURSIVE cutoffs AS (
    SELECT
        unnest($fleets::VARCHAR[]) AS fleet,
        make_timestamptz(unnest($befores::BIGINT[])) AS before
),

-- A live run that goes on after its end is reopened, and has no `finished_at`. An imported one is not.
quiet AS (
    SELECT fleet, run, root, parent, mode, state IN ('finished', 'halted') AS ended
    FROM staging.runs
    JOIN cutoffs USING (fleet)
    WHERE if(mode = 'imported', last_event_at, coalesce(finished_at, last_event_at)) < before
),

expired_runs AS (
    SELECT fleet, run
    FROM quiet
    WHERE
        (fleet, root) IN (SELECT (fleet, run) FROM quiet WHERE ended)
        OR (ended AND (fleet, root) NOT IN (SELECT (fleet, run) FROM staging.runs))
    UNION
    -- An imported subagent has no end of its own, and ends with its parent.
    SELECT child.fleet, child.run
    FROM quiet AS child
    JOIN expired_runs ON child.fleet = expired_runs.fleet AND child.parent = expired_runs.run
    WHERE child.mode = 'imported'
),

expired AS (
    SELECT fleet, run, 'ended' AS kind FROM expired_runs
    UNION ALL
    SELECT fleet, run, 'unfinished'
    FROM quiet
    ANTI JOIN expired_runs USING (fleet, run)
    WHERE run = root
    UNION ALL
    SELECT fleet, run, 'canary'
    FROM staging.planted
    JOIN cutoffs USING (fleet)
    WHERE planted_at < before OR copy_of IN (SELECT run FROM expired_runs)
),

erased AS (
    SELECT fleet, unnest(erases) AS seq FROM segments.milestones WHERE type = 'content.redacted'
),

holding AS (
    SELECT fleet, run, list(seq ORDER BY seq) AS seqs
    FROM segments.entries
    SEMI JOIN expired USING (fleet, run)
    ANTI JOIN erased USING (fleet, seq)
    WHERE has_content
    GROUP BY fleet, run
)

SELECT fleet, run, kind, coalesce(seqs, []) AS seqs, coalesce(pending, false) AS awaits_audit
FROM expired
LEFT JOIN holding USING (fleet, run)
LEFT JOIN audits USING (fleet, run)
ORDER BY fleet, run
