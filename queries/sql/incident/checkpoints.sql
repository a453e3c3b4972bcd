-- One row is a checkpoint of $run, with the checks made of it. A check that names no checkpoint is
-- of the one taken last, which is $latest at the start.
WITH named AS (
    SELECT
        seq,
        type = 'checkpoint.taken' AS takes,
        passed AND NOT has_findings AS clean,
        coalesce(
            checkpoint,
            last_value(if(takes, checkpoint, NULL) IGNORE NULLS) OVER (ORDER BY seq),
            $latest
        ) AS name
    FROM segments.entries
    WHERE fleet = $fleet AND run = $run AND seq >= $start AND seq < $stop
        AND type IN ('checkpoint.taken', 'check.done')
)

SELECT name, min(seq) FILTER (takes) AS seq, bool_and(clean) FILTER (NOT takes) AS clean
FROM named
WHERE name IS NOT NULL
GROUP BY name
