-- One row is a forked run, with the run at the root of its family.
CREATE TABLE staging.forks AS
WITH RECURSIVE edges AS (
    SELECT fleet, run, arg_min(parent, seq) AS parent
    FROM segments.milestones
    WHERE type = 'run.forked'
    GROUP BY fleet, run
),

ancestors AS (
    SELECT fleet, run, parent AS ancestor FROM edges
    UNION
    SELECT ancestors.fleet, ancestors.run, edges.parent
    FROM ancestors
    JOIN edges ON ancestors.fleet = edges.fleet AND ancestors.ancestor = edges.run
)

-- Runs can claim to be forks of each other. The first name in such a circle stands for it.
SELECT fleet, run, min(ancestor) AS root
FROM ancestors
WHERE
    (fleet, ancestor) NOT IN (SELECT (fleet, run) FROM edges)
    OR (fleet, ancestor) IN (SELECT (fleet, run) FROM ancestors WHERE run = ancestor)
GROUP BY fleet, run
