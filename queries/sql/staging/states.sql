-- One row is a run that has ended or been steered, with its state. Any other run is running.
-- This repeats `Lifecycle` of ledger/runs.py, which owns the rule.
CREATE VIEW staging.states AS
WITH transitions AS (
    SELECT fleet, run, unnest(transitions, recursive := true) FROM segments.runs
),

ends AS (
    SELECT
        fleet,
        run,
        arg_max(type, seq) != 'run.reopened' AS finished,
        bool_or(outcome = 'halted' AND NOT imported)
            OR arg_max_null(outcome, seq) FILTER (type != 'fork.finished') = 'halted' AS halted
    FROM transitions
    JOIN (SELECT fleet, run, min(live_seq) AS live_seq FROM segments.runs GROUP BY ALL)
        USING (fleet, run)
    WHERE NOT (imported AND coalesce(seq > live_seq, false))
    GROUP BY fleet, run
),

directives AS (
    SELECT fleet, run, bool_or(kind = 'halt') AS halted, arg_max(kind, seq) = 'pause' AS paused
    FROM segments.milestones
    WHERE type = 'directive.issued' AND enforced AND kind IN ('pause', 'resume', 'halt')
    GROUP BY fleet, run
),

policies AS (
    SELECT fleet, (arg_max(policy, seq) ->> '$.gate.shadow')::BOOLEAN AS shadow
    FROM segments.milestones
    WHERE type = 'policy.set' AND mode != 'imported'
    GROUP BY fleet
)

SELECT
    fleet,
    run,
    CASE
        WHEN ends.halted OR directives.halted THEN 'halted'
        WHEN finished THEN 'finished'
        WHEN paused AND shadow IS NOT true THEN 'paused'
        ELSE 'running'
    END AS state
FROM ends
FULL JOIN directives USING (fleet, run)
LEFT JOIN policies USING (fleet)
