-- One row is an overdue reservation that no reviewer has settled.
CREATE TABLE staging.overdue AS
SELECT DISTINCT ON (fleet, run, action) fleet, run, seq, action, nano_usd, reason, recorded_at
FROM segments.milestones
ANTI JOIN staging.settlements USING (fleet, run, action)
WHERE type = 'reservation.overdue'
ORDER BY seq
