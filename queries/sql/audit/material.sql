-- One row is an event that an auditor sees of a run. A fork starts from its root's task.
WITH wanted AS (
    SELECT $run AS run
    UNION
    SELECT root FROM staging.forks WHERE fleet = $fleet AND run = $run
)

SELECT seq
FROM segments.entries
SEMI JOIN wanted USING (run)
WHERE
    fleet = $fleet
    AND list_contains($types, type)
    AND (run = $run OR type = 'run.started')
-- A log has a call as the model wrote it. What was reported live has it as it ran, edits included.
QUALIFY key IS NULL OR row_number() OVER (
    PARTITION BY type, key ORDER BY coalesce(rank, 0) DESC, mode = 'imported', seq DESC
) = 1
ORDER BY seq
