-- One row is an opinion, or a failure to give one, whose `score` is NULL. One on a canary does not
-- count, and one on a run that the fleet did not yet have was ignored.
CREATE TABLE staging.judge_answers AS
SELECT fleet, run, opinion_by AS judge, opinion AS score, nano_usd, pricing, seq, id, occurred_at
FROM segments.milestones AS given
ANTI JOIN (SELECT fleet, cause FROM segments.milestones WHERE type = 'event.ignored') AS ignored
    ON given.fleet = ignored.fleet AND given.id = ignored.cause
ANTI JOIN staging.planted USING (fleet, run)
WHERE type IN ('opinion.given', 'opinion.failed')
