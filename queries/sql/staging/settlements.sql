-- One row is a reviewer's word on what an action cost.
CREATE TABLE staging.settlements AS
SELECT fleet, seq, type, run, occurred_at, recorded_at, mode, action, nano_usd, human_minutes
FROM segments.milestones
WHERE type = 'reservation.settled'
