-- One row is a verdict that counts: one on a run that the fleet did not yet have was ignored.
CREATE VIEW staging.verdicts AS
SELECT
    * REPLACE (staging.true_time(fleet, seq, occurred_at) AS occurred_at),
    coalesce(reviewer, sender) AS judge
FROM segments.milestones AS verdict
ANTI JOIN (SELECT fleet, cause FROM segments.milestones WHERE type = 'event.ignored') AS ignored
    ON verdict.fleet = ignored.fleet AND verdict.id = ignored.cause
WHERE type = 'verdict.given'
