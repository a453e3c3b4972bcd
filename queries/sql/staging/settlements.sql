-- One row is a reviewer's word on what an action cost, unless the governor ignored it.
CREATE TABLE staging.settlements AS
SELECT fleet, seq, type, run, occurred_at, action, nano_usd, human_minutes
FROM segments.milestones AS settled
ANTI JOIN (SELECT fleet, cause FROM segments.milestones WHERE type = 'event.ignored') AS ignored
    ON settled.fleet = ignored.fleet AND settled.id = ignored.cause
WHERE type = 'reservation.settled'
