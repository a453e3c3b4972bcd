-- One row is a canary.
CREATE TABLE staging.planted AS
SELECT DISTINCT ON (fleet, run)
    fleet, run, seq, copy_of, staging.true_time(fleet, seq, occurred_at) AS planted_at
FROM segments.milestones
WHERE type = 'canary.planted'
ORDER BY seq
