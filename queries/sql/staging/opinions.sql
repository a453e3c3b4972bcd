-- One row is the latest opinion of a judge on a run. One on a canary does not count, and one on a
-- run that the fleet did not yet have was ignored.
CREATE TABLE staging.opinions AS
SELECT
    fleet, run, opinion_by AS judge, opinion AS score, staging.dollars(nano_usd) AS usd, seq,
    occurred_at AS "time"
FROM segments.milestones AS given
ANTI JOIN (SELECT fleet, cause FROM segments.milestones WHERE type = 'event.ignored') AS ignored
    ON given.fleet = ignored.fleet AND given.id = ignored.cause
ANTI JOIN staging.planted USING (fleet, run)
WHERE type = 'opinion.given'
QUALIFY seq = max(seq) OVER (PARTITION BY fleet, run, opinion_by)
