-- One row is a fleet whose policy in force limits how long content is kept.
SELECT fleet, (arg_max(policy, seq) ->> '$.retention.content_days')::DOUBLE AS days
FROM segments.milestones
WHERE type = 'policy.set' AND mode != 'imported' AND policy IS NOT NULL
GROUP BY fleet
HAVING days IS NOT NULL
