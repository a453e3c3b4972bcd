-- One row is a run's move from one band to another.
CREATE VIEW band_changes AS
SELECT
    fleet, run, seq, from_band, to_band, reason, cause, risk, step,
    staging.true_time(fleet, seq, occurred_at) AS occurred_at
FROM segments.milestones
ANTI JOIN staging.planted USING (fleet, run)
WHERE type = 'band.changed'
