-- One row is a file that one of $runs wrote, with its last write.
SELECT run, path, max(seq) AS seq
FROM (
    SELECT run, seq, unnest(paths) AS path
    FROM segments.entries
    WHERE fleet = $fleet AND seq >= $start AND seq < $stop AND run IN (SELECT unnest($runs))
        AND type = 'action.done'
)
GROUP BY ALL
