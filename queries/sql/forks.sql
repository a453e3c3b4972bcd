-- One row is a fork of one of $runs, with the entry of its result if it has one.
WITH forking AS (
    SELECT
        run,
        arg_min(kind, seq) FILTER (type = 'run.forked') AS kind,
        arg_min(checkpoint, seq) FILTER (type = 'run.forked') AS checkpoint,
        arg_max(passed, seq) FILTER (type = 'fork.finished') AS passed,
        max(seq) FILTER (type = 'fork.finished') AS ended
    FROM segments.entries
    WHERE fleet = $fleet AND type IN ('run.forked', 'fork.finished')
    GROUP BY run
)

SELECT run, parent, state, usd, usd_incomplete, tool_calls, kind, checkpoint, passed, ended
FROM runs
JOIN forking USING (run)
WHERE fleet = $fleet AND list_contains($runs, parent)
ORDER BY first_seq
