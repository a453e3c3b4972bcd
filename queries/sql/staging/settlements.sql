-- One row is a reviewer's word on what an action cost, unless the governor ignored it.
CREATE TABLE staging.settlements AS
SELECT fleet, seq, type, run, occurred_at, recorded_at, mode, action, nano_usd, human_minutes, replaces
FROM segments.milestones AS settlement
ANTI JOIN (SELECT fleet, cause FROM segments.milestones WHERE type = 'event.ignored') AS ignored
    ON settlement.fleet = ignored.fleet AND settlement.id = ignored.cause
WHERE type = 'reservation.settled'
