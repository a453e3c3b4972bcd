-- One row is a score: a run's first, one that moved noticeably, or the one at its end.
CREATE VIEW risks AS
SELECT
    fleet, run, seq, step, risk, final, reason, cause,
    staging.true_time(fleet, seq, occurred_at) AS occurred_at
FROM segments.entries
ANTI JOIN staging.planted USING (fleet, run)
WHERE type = 'risk.scored'
