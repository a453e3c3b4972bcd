-- One row is a run in the family of $run: a fork of the same root, a parent or a descendant.
WITH RECURSIVE asked AS (
    SELECT run, root, parent FROM staging.runs WHERE fleet = $fleet AND run = $run
),

descendants AS (
    SELECT run FROM asked
    UNION
    SELECT child.run
    FROM descendants
    JOIN staging.runs AS child ON child.fleet = $fleet AND child.parent = descendants.run
),

members AS (
    FROM descendants
    UNION
    SELECT parent FROM asked
    UNION
    SELECT run FROM staging.runs SEMI JOIN asked USING (root) WHERE fleet = $fleet
),

forking AS (
    SELECT
        run,
        arg_min(kind, seq) FILTER (type = 'run.forked') AS kind,
        arg_min(checkpoint, seq) FILTER (type = 'run.forked') AS checkpoint,
        arg_max(passed, seq) FILTER (type = 'fork.finished') AS passed,
        arg_max(body ->> '$.data.result', seq) FILTER (type = 'fork.finished') AS result,
        arg_max(id, seq) FILTER (type = 'fork.finished') AS result_id
    FROM segments.entries
    WHERE fleet = $fleet AND type IN ('run.forked', 'fork.finished')
    GROUP BY run
),

adoptions AS (
    SELECT DISTINCT branch AS run, true AS adopted
    FROM segments.milestones
    WHERE fleet = $fleet AND type = 'forks.resolved'
)

SELECT
    run, runs.parent, mode, state, outcome, band, risk, usd, kind, checkpoint, passed, result,
    result_id, coalesce(adopted, false) AS adopted, runs.root != run AS forked,
    count(*) OVER () AS members
FROM runs
JOIN members USING (run)
LEFT JOIN forking USING (run)
LEFT JOIN adoptions USING (run)
WHERE fleet = $fleet
QUALIFY row_number() OVER (ORDER BY run != $run, first_seq) <= 200
ORDER BY first_seq
